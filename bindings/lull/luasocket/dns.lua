--- `socket.dns`, and the lookups behind `connect` and `bind`.
local import = ...
local lull = import "lull"
local native = import "native.drivers"
local object = import "luasocket.object"
local raw_socket = import "raw_socket"

local dns = {}

local UNKNOWN = "host or service not provided, or not known"
local MESSAGES = {
  EAI_AGAIN = "temporary failure in name resolution",
  EAI_FAIL = "non-recoverable failure in name resolution",
  EAI_NODATA = "No address associated with hostname",
}

--- LuaSocket's own functions, which block.
local stock = {}

--- For a worker, where LuaSocket is stock.
local call_stock =
  assert(load('return require("socket.core").dns[...](select(2, ...))', "=socket.dns", "t"))

---@param host string
---@return string[]? addresses, string? message
local function resolve(host)
  if string.find(host, "\0", 1, true) then return nil, UNKNOWN end
  if native.is_address(host) then return { host } end
  if native.can_wait() or native.is_simulated() then
    local addresses, _, code = import("net").resolve(host)
    return addresses, not addresses and (MESSAGES[code] or UNKNOWN) or nil
  end
  local found, message = (stock.getaddrinfo or require("socket.core").dns.getaddrinfo)(host)
  if not found then return nil, message end
  local addresses = {}
  for index, entry in ipairs(found) do
    addresses[index] = entry.addr
  end
  return addresses
end

---@param service string A number, or a name such as "http".
---@return integer? port, string? message
function dns.port(service)
  local port = string.find(service, "^%d+$") and math.tointeger(tonumber(service))
    or not string.find(service, "\0", 1, true) and native.service(service)
  if not port then return nil, "service not supported for socket type" end
  return port & 0xffff
end

--- The addresses of a host, in the given family if there is one, and the port of a service.
---@param host string
---@param service string
---@param family string?
---@return string[]? addresses, any port_or_message
function dns.look_up(host, service, family)
  local port, message = dns.port(service)
  if not port then return nil, message end
  local addresses
  addresses, message = resolve(host)
  if not addresses then return nil, message end
  local fitting = {}
  for _, address in ipairs(addresses) do
    if not family or raw_socket.family_of(address) == family then
      fitting[#fitting + 1] = address
    end
  end
  if fitting[1] then return fitting, port end
  return nil, native.is_address(host) and "Address family for hostname not supported" or UNKNOWN
end

--- The seam of lull.net knows only the addresses of a name, so a simulation has no aliases and no
--- reverse lookups.
local simulated = {}

function simulated.toip(host)
  local addresses = dns.look_up(host, "0", "inet")
  if not addresses then return nil, "host not found" end
  return addresses[1], { name = host, alias = {}, ip = addresses }
end

function simulated.tohostname(host)
  local address, details = simulated.toip(host)
  return address and host, details
end

function simulated.getnameinfo(host, service)
  return { host }, service
end

---@param host any
---@return {family: string, addr: string}[]? entries, string? message
local function getaddrinfo(host)
  local addresses, message = resolve(object.text("getaddrinfo", 1, host))
  if not addresses then return nil, message end
  local entries = {}
  for index, address in ipairs(addresses) do
    entries[index] = { family = raw_socket.family_of(address), addr = address }
  end
  return entries
end

---@param functions table `socket.dns`
function dns.adapt(functions)
  stock.getaddrinfo, functions.getaddrinfo = functions.getaddrinfo, getaddrinfo
  for name, in_simulation in pairs(simulated) do
    local blocking = functions[name]
    functions[name] = function(host, ...)
      if host ~= nil or name ~= "getnameinfo" then host = object.text(name, 1, host) end
      if native.is_simulated() then return in_simulation(host, ...) end
      if native.can_wait() then return lull.to_thread(call_stock, name, host, ...) end
      return blocking(host, ...)
    end
  end
end

return dns
