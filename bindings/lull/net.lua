--- lull.net: TCP, Unix sockets, TLS and UDP.
local import = ...
local check = import "check"
local core = import "native.core"
local lull = import "lull"
local native = import "native.net"
local native_tls = import "native.tls"

local net = { resolve = native.resolve }

--- The start that one address of a name has on the next.
local HEAD_START = 0.25
--- How often a Unix socket whose backlog is full is tried again: the system gives no event for it.
local UNIX_RETRY = 0.01

local OPTIONS = { tls = "boolean or table" }
local TLS_OPTIONS = { ca = "string", cert = "string", key = "string" }

---@param name string
---@param position integer
---@param text any
local function check_text(name, position, text)
  check.argument(name, position, text, "string")
  if text:find("\0", 1, true) then check.refuse(name, position, "string contains a NUL byte") end
end

--- Checks a host at `position`, the port after it, and that the function can wait.
---@param name string
---@param position integer
---@param host any
---@param port any
local function check_place(name, position, host, port)
  check_text(name, position, host)
  check.argument(name, position + 1, port, "integer")
  if port < 0 or port > 65535 then
    check.refuse(name, position + 1, "port from 0 to 65535 expected, got %d", port)
  end
  core.check_can_wait(name)
end

---@param name string
---@param self any
---@param expected string
local function check_self(name, self, expected)
  if getmetatable(self) == expected then return end
  local message = "calling '%s' on bad self (%s expected, got %s); call it with a colon"
  core.misuse(message:format(name, expected, type(self)))
end

---@param name string
---@param options any
---@return lull.TlsOptions?
local function check_tls(name, options)
  local tls = check.options(name, 3, options, OPTIONS).tls
  if not tls then return nil end
  tls = check.options(name, 3, tls ~= true and tls or nil, TLS_OPTIONS)
  for _, path in pairs(tls) do
    check_text(name, 3, path)
  end
  if tls.key and not tls.cert then check.refuse(name, 3, "option 'key' needs 'cert'") end
  return tls
end

local system_settings
local system_lock = lull.lock()

--- The system's authorities are slow to read, so they are read once.
---@param tls lull.TlsOptions
---@return userdata? settings, string? message, string? code
local function client_settings(tls)
  if tls.ca or tls.cert then return native_tls.settings(false, tls.ca, tls.cert, tls.key) end
  local _ <close> = system_lock:acquire()
  local message, code
  if not system_settings then
    system_settings, message, code = native_tls.settings(false)
  end
  return system_settings, message, code
end

---@param address string
---@return boolean
local function is_ipv6(address)
  return address:find(":", 1, true) ~= nil
end

--- The first address of `host` in the given family, or else its first.
---@param host string
---@param ipv6 boolean
---@return string? address, string? message, string? code
local function one_address(host, ipv6)
  local addresses, message, code = net.resolve(host)
  if not addresses then return nil, message, code end
  for _, address in ipairs(addresses) do
    if is_ipv6(address) == ipv6 then return address end
  end
  return addresses[1]
end

--- Tries each address once the one before it has failed or had its head start, so one that never
--- answers does not hold up the rest. The first to connect wins; if none does, the first to have
--- been tried gives the failure.
---@param addresses string[]
---@param port integer
---@param host string
---@return lull.Stream? stream, string? message, string? code
local function connect_to_any(addresses, port, host)
  if #addresses == 1 then return native.connect(addresses[1], port, host) end
  local connected, failures = {}, {}
  local _ <close> = lull.defer(function()
    for _, loser in ipairs(connected) do
      loser:close()
    end
  end)
  lull.group(function(group)
    for index, address in ipairs(addresses) do
      local attempt = group:spawn({ name = "connect to " .. address }, function()
        local stream, message, code = native.connect(address, port, host)
        connected[#connected + 1], failures[index] = stream, { message = message, code = code }
        if stream then group:cancel() end
      end)
      lull.try(lull.timeout, HEAD_START, attempt.await, attempt)
    end
  end)
  if connected[1] then return table.remove(connected, 1) end
  return nil, failures[1].message, failures[1].code
end

function net.connect(host, port, options)
  check_place("connect", 1, host, port)
  local tls = check_tls("connect", options)
  local settings, addresses, stream, message, code
  if tls then
    settings, message, code = client_settings(tls)
    if not settings then return nil, message, code end
  end
  -- The collector cannot see how large settings are, so they are not left to it.
  local _ <close> = settings ~= system_settings and settings
  addresses, message, code = net.resolve(host)
  if not addresses then return nil, message, code end
  stream, message, code = connect_to_any(addresses, port, host)
  if not stream then return nil, message, code end
  if not tls then return stream end
  -- A certificate names neither the root's dot nor an interface.
  return native_tls.connect(
    settings,
    host:match "^(.+)%.$" or host:match "^(.*:.*)%%" or host,
    stream
  )
end

function net.connect_unix(path)
  check_text("connect_unix", 1, path)
  core.check_can_wait "connect_unix"
  while true do
    local stream, message, code = native.connect(path, nil, path)
    if stream then return stream end
    if code ~= "EAGAIN" then return nil, message, code end
    lull.sleep(UNIX_RETRY)
  end
end

function net.listen(host, port, options)
  check_place("listen", 1, host, port)
  local tls = check_tls("listen", options)
  if tls and not tls.cert then check.refuse("listen", 3, "option 'tls' needs 'cert' and 'key'") end
  local settings, address, message, code
  if tls then
    settings, message, code = native_tls.settings(true, tls.ca, tls.cert, tls.key)
    if not settings then return nil, message, code end
  end
  address, message, code = one_address(host, false)
  if not address then return nil, message, code end
  return native.listen(address, port, settings and function(stream)
    return native_tls.accept(settings, stream)
  end)
end

function net.listen_unix(path)
  check_text("listen_unix", 1, path)
  return native.listen(path)
end

function native.listener_methods:serve(handler, options)
  check_self("serve", self, "lull.Listener")
  check.argument("serve", 1, handler, "function")
  core.check_can_wait "serve"
  return import("serve").run(self, handler, options)
end

---@type table<lull.Udp, boolean>
local bound_to_ipv6 = setmetatable({}, { __mode = "k" })

function net.udp(host, port)
  check_place("udp", 1, host, port)
  local socket
  local address, message, code = one_address(host, false)
  if not address then return nil, message, code end
  socket, message, code = native.udp(address, port)
  if not socket then return nil, message, code end
  bound_to_ipv6[socket] = is_ipv6(address)
  return socket
end

function native.udp_methods:send(data, host, port)
  check_self("send", self, "lull.Udp")
  check.argument("send", 1, data, "string or number")
  check_place("send", 2, host, port)
  local address, message, code = one_address(host, bound_to_ipv6[self])
  if not address then return nil, message, code end
  return native.send(self, data, address, port)
end

return net
