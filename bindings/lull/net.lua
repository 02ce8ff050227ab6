--- lull.net: TCP, Unix sockets, TLS and UDP.
local import = ...
local check = import "check"
local core = import "native.core"
local lull = import "lull"
local native = import "native.net"

local net = { resolve = native.resolve }

--- The start that one address of a name has on the next.
local HEAD_START = 0.25
--- How often a Unix socket whose backlog is full is tried again: the system gives no event for it.
local UNIX_RETRY = 0.01

local OPTIONS = { tls = "boolean or table" }
local LISTEN_OPTIONS = { tls = OPTIONS.tls, reuse_port = "boolean" }
local LARGEST_DESCRIPTOR = 0x7fffffff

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
---@param position integer
---@param options {tls: any}
---@return lull.TlsOptions?
local function check_tls(name, position, options)
  return options.tls and import("tls").check(name, position, options.tls) or nil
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
  local tls = check_tls("connect", 3, check.options("connect", 3, options, OPTIONS))
  local context, addresses, stream, message, code
  if tls then
    context, message, code = import("tls").client(tls)
    if not context then return nil, message, code end
  end
  addresses, message, code = net.resolve(host)
  if not addresses then return nil, message, code end
  stream, message, code = connect_to_any(addresses, port, host)
  if not stream then return nil, message, code end
  if not context then return stream end
  return import("tls").connect(stream, context, host)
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

--- What a listener does with each new stream, for the option `tls`: a function, or nil.
---@param name string
---@param position integer
---@param options {tls: any}
---@return function? prepare, string? message, string? code
local function preparation(name, position, options)
  local tls = check_tls(name, position, options)
  if not tls then return nil end
  if not tls.cert then check.refuse(name, position, "option 'tls' needs 'cert' and 'key'") end
  core.check_can_wait(name)
  return import("tls").acceptor(tls)
end

function net.listen(host, port, options)
  check_place("listen", 1, host, port)
  options = check.options("listen", 3, options, LISTEN_OPTIONS)
  local prepare, message, code = preparation("listen", 3, options)
  if message then return nil, message, code end
  local address
  address, message, code = one_address(host, false)
  if not address then return nil, message, code end
  return native.listen(address, port, prepare, options.reuse_port)
end

function net.listen_descriptor(descriptor, options)
  check.argument("listen_descriptor", 1, descriptor, "integer")
  if descriptor < 0 or descriptor > LARGEST_DESCRIPTOR then
    check.refuse("listen_descriptor", 1, "number of a descriptor expected, got %d", descriptor)
  end
  options = check.options("listen_descriptor", 2, options, OPTIONS)
  local prepare, message, code = preparation("listen_descriptor", 2, options)
  if message then return nil, message, code end
  return native.listen_descriptor(descriptor, prepare)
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

--- The host to which the stream was connected, as its user named it.
---@param stream lull.Stream
---@return string
local function host_of(stream)
  local host, port = stream:peer()
  if not port then check.refuse("start_tls", 1, "option 'host' is needed on a Unix socket") end
  local name = native.name(stream)
  return name:match "^%[(.*)%]:%d+$" or name:match "^(.*):%d+$" or host --[[@as string]]
end

function native.stream_methods:start_tls(given)
  check_self("start_tls", self, "lull.Stream")
  local options = {}
  for key, value in pairs(import("tls").check_start(given)) do
    options[key] = value
  end
  core.check_can_wait "start_tls"
  local is_socket, message, code = self:peer()
  if not is_socket then return nil, message, code end
  if not (options.server or options.host) then options.host = host_of(self) end
  return import("tls").start(self, options)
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
