--- The option `tls` and `stream:start_tls`. OpenSSL is not needed until a context is.
local import = ...
local check = import "check"

local tls = {}

local PATHS = { ca = "string", cert = "string", key = "string" }
local START_OPTIONS = { host = "string", server = "boolean", alpn = "table" }
for key, expected in pairs(PATHS) do
  START_OPTIONS[key] = expected
end

--- What ALPN's fields of length can hold.
local LONGEST_PROTOCOL, LONGEST_PROTOCOL_LIST = 255, 65535 - 2

---@param name string
---@param position integer
---@param options table
local function check_strings(name, position, options)
  for _, value in pairs(options) do
    if type(value) == "string" and value:find("\0", 1, true) then
      check.refuse(name, position, "string contains a NUL byte")
    end
  end
  if options.key and not options.cert then
    check.refuse(name, position, "option 'key' needs 'cert'")
  end
end

--- Checks the value of an option `tls`, and gives a table, or nil for no TLS.
---@param name string
---@param position integer
---@param value boolean|table|nil
---@return lull.TlsOptions?
function tls.check(name, position, value)
  if not value then return nil end
  local options = check.options(name, position, value ~= true and value or nil, PATHS)
  check_strings(name, position, options)
  return options
end

--- Checks the options of `start_tls`.
---@param given table?
---@return lull.StartTlsOptions
function tls.check_start(given)
  local options = check.options("start_tls", 1, given, START_OPTIONS)
  check_strings("start_tls", 1, options)
  if options.server and not options.cert then
    check.refuse("start_tls", 1, "option 'server' needs 'cert' and 'key'")
  end
  if options.host == "" then check.refuse("start_tls", 1, "option 'host' is empty") end
  local size = 0
  for index = 1, options.alpn and check.list("start_tls", 1, options.alpn) or 0 do
    local protocol = options.alpn[index]
    if type(protocol) ~= "string" or #protocol == 0 or #protocol > LONGEST_PROTOCOL then
      check.refuse("start_tls", 1, "option 'alpn' must list names of 1 to 255 bytes")
    end
    size = size + 1 + #protocol
  end
  if size > LONGEST_PROTOCOL_LIST then check.refuse("start_tls", 1, "option 'alpn' is too long") end
  return options
end

--- The context of a client that verifies its peer.
---@param options lull.TlsOptions
---@return userdata? context, string? message, string? code
function tls.client(options)
  return import("trust").context(options, true)
end

--- A certificate names neither the root's dot nor an interface.
---@param host string?
---@return string?
local function name_in_certificate(host)
  return host and (host:match "^(.+)%.$" or host:match "^(.*:.*)%%" or host)
end

---@param protocols string[]?
---@return string
local function pack_protocols(protocols)
  local packed = {}
  for index, protocol in ipairs(protocols or {}) do
    packed[index] = string.pack("s1", protocol)
  end
  return table.concat(packed)
end

--- Makes the handshake on a fresh connection. Gives the stream, or closes it.
---@param stream lull.Stream
---@param context userdata
---@param host string
---@return lull.Stream? stream, string? message, string? code
function tls.connect(stream, context, host)
  local native = import "native.tls"
  local started, message, code =
    native.start(stream, context, false, "host", name_in_certificate(host))
  if started then return native.handshake(stream) end
  stream:abort()
  return nil, message, code
end

--- Gives a function that puts a server's TLS over a fresh connection, without waiting.
---@param options lull.TlsOptions
---@return function? prepare, string? message, string? code
function tls.acceptor(options)
  local context, message, code = import("trust").context(options, false)
  if not context then return nil, message, code end
  local start, verify = import("native.tls").start, options.ca and "chain" or "nothing"
  return function(stream)
    local started, why, why_code = start(stream, context, true, verify)
    if started then return stream end
    stream:abort()
    return nil, why, why_code
  end
end

--- lull.StartTlsOptions, and what only the modules for drivers may give.
---@class lull.private.StartTlsOptions: lull.StartTlsOptions, lull.private.TrustOptions
---@field verify? "nothing"|"chain"|"host" Only the last needs a `host`.

--- `stream:start_tls`, with options that are not checked.
---@param stream lull.Stream
---@param options lull.private.StartTlsOptions
---@return lull.Stream? stream, string? protocol_or_message, string? code
function tls.start(stream, options)
  local native, is_server = import "native.tls", options.server
  local verify = options.verify or not is_server and "host" or options.ca and "chain" or "nothing"
  local host = not is_server and name_in_certificate(options.host) or nil
  local context, message, code = import("trust").context(options, verify ~= "nothing")
  if not context then return nil, message, code end
  local done
  done, message, code = stream:write() -- waits for the plain writes before it
  if not done then return nil, message, code end
  done, message, code =
    native.start(stream, context, is_server, verify, host, pack_protocols(options.alpn))
  if not done then return nil, message, code end
  done, message, code = native.handshake(stream)
  if not done then return nil, message, code end
  return stream, native.protocol(stream)
end

--- The peer's certificate in PEM form, and the name of its signature's algorithm, as "RSA-SHA256".
---@param stream lull.Stream
---@return string? pem, string? signature
function tls.peer_certificate(stream)
  return import("native.tls").peer_certificate(stream)
end

return tls
