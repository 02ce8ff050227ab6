--- Changes LuaSec's module "ssl": `wrap` puts lull's TLS over a socket. LuaSec itself still checks
--- the parameters, words the errors in them, and reads certificates for `getpeercertificate`.
local import = ...
local check = import "check"
local core = import "native.core"
local native = import "native.drivers"
local object = import "luasocket.object"
local raw_socket = import "raw_socket"
local transfer = import "luasocket.transfer"

local ssl = {}

--- LuaSec's own functions.
local stock = {}

local CLASS = "SSL connection"
local TLS_1_2, TLS_1_3 = 0x0303, 0x0304

--- The parameters that name no file.
local PLAIN =
  { "mode", "protocol", "verify", "verifyext", "options", "ciphers", "ciphersuites", "alpn" }

--- Those that ask for something that lull's TLS does not do.
local UNSUPPORTED = { "password", "certificates", "dane" }
local SUPPORTED_CHECKS = { lsec_continue = true, lsec_ignore_purpose = true }

--- The parameters from which `ssl.newcontext` made each of LuaSec's contexts.
---@type table<userdata, table>
local parameters_of = setmetatable({}, { __mode = "k" })

--- A parameter that is a word or a list of words, as a list.
---@param value any
---@return string[]
local function list_of(value)
  return type(value) == "table" and value or { value or nil }
end

---@param value any
---@return table<string, boolean>
local function set_of(value)
  local set = {}
  for _, word in ipairs(list_of(value)) do
    set[word] = true
  end
  return set
end

--- The last parameters that LuaSec accepted, as a text.
local last_accepted

--- LuaSec checks them by making a context, which costs as much as a handshake.
---@param parameters table
---@return string? message
local function ask_luasec(parameters)
  local plain, words = {}, {}
  for _, name in ipairs(PLAIN) do
    plain[name] = parameters[name]
    for _, word in ipairs(list_of(parameters[name])) do
      words[#words + 1] = name .. "=" .. tostring(word)
    end
  end
  local text = table.concat(words, "\0")
  if text == last_accepted then return nil end
  local context, message = stock.newcontext(plain)
  if context then last_accepted = text end
  return message
end

---@param parameters table
---@return string? message
local function find_fault(parameters)
  local message = ask_luasec(parameters)
  if message then return message end
  local missing = type(parameters.alpn) == "function" and "alpn as a function"
  for _, name in ipairs(UNSUPPORTED) do
    missing = missing or parameters[name] and name
  end
  for name in pairs(set_of(parameters.verifyext)) do
    missing = missing or not SUPPORTED_CHECKS[name] and name
  end
  return missing and string.format("lull.luasocket does not support '%s'", missing) or nil
end

--- LuaSec verifies only the chain, and trusts no authority that it was not given.
---@param parameters table
---@return lull.private.TlsSettings? settings, string? message
local function make_settings(parameters)
  local files = { ca = parameters.cafile, folders = parameters.capath }
  files.cert, files.key = parameters.certificate, parameters.certificate and parameters.key
  local context, message = raw_socket.in_task(import("trust").context, files, false)
  if not context then return nil, select(2, stock.newcontext(parameters)) or message end
  local verify, options = set_of(parameters.verify), set_of(parameters.options)
  local protocols = {}
  for index, name in ipairs(list_of(parameters.alpn)) do
    protocols[index] = string.pack("s1", name)
  end
  local protocol = parameters.protocol
  return {
    context = context,
    is_server = parameters.mode == "server",
    verify = verify.peer and "chain" or "nothing",
    certificate_is_optional = verify.peer and not verify.fail_if_no_peer_cert,
    accepts_any = verify.peer and set_of(parameters.verifyext).lsec_continue,
    least_version = (protocol == "tlsv1_3" or options.no_tlsv1_2) and TLS_1_3 or nil,
    most_version = (protocol == "tlsv1_2" or options.no_tlsv1_3) and TLS_1_2 or nil,
    ciphers = parameters.ciphers,
    ciphersuites = parameters.ciphersuites,
    protocols = table.concat(protocols),
  }
end

---@param parameters table
---@return userdata? context, string? message
local function newcontext(parameters)
  local context, message = stock.newcontext(parameters)
  if not context then return nil, message end
  local copy = {}
  for name, value in pairs(parameters) do
    copy[name] = value
  end
  parameters_of[context] = copy
  return context
end

--- The plain socket gives its connection up, and is closed from then on.
---@param socket any
---@param given any Parameters, or a context that was made from some.
---@return userdata? connection, string? message
local function wrap(socket, given)
  local plain = object.state(socket)
  if not plain then return stock.wrap(socket, given) end
  if type(given) == "userdata" and not parameters_of[given] then
    check.refuse("wrap", 2, "the context was made before lull.luasocket was required")
  end
  local parameters = parameters_of[given] or given
  check.argument("wrap", 2, parameters, "table")
  local settings
  local message = find_fault(parameters)
  if not message then
    local _ <close> = plain.raw:begin()
    settings, message = make_settings(parameters)
  end
  if not settings then return nil, message end
  local connection, state = object.new(CLASS, plain.raw)
  state.tls, plain.raw, plain.is_closed = settings, raw_socket.new(), true
  return connection
end

local methods = { settimeout = object.methods.settimeout, getfd = object.methods.getfd }
methods.setfd, methods.dirty = object.methods.setfd, object.methods.dirty

function methods:close()
  object.methods.close(self)
  object.check("close", self).is_secure = nil
end

function methods:sni(name)
  local state = object.check("sni", self)
  if state.tls.is_server then core.misuse "lull.luasocket has no 'sni' for a server" end
  state.server_name = object.text("sni", 1, name)
end

function methods:dohandshake()
  local state = object.check("dohandshake", self)
  local raw <close> = state.raw:begin()
  local done, code, reason = raw:handshake(state.tls, state.server_name, object.time_limit(state))
  if not done then return false, transfer.message(state, "read", code, reason) end
  state.is_secure, state.wants = true, nil
  return true
end

function methods:want()
  return object.check("want", self).wants or "nothing"
end

--- The stream under a connection whose handshake is over.
---@param name string
---@param self any
---@return lull.Stream? stream, userdata? handle
local function secure_stream(name, self)
  local state = object.check(name, self)
  return state.is_secure and state.raw.stream or nil, state.raw.handle
end

function methods:getpeercertificate(position)
  if position ~= nil and position ~= 1 then
    core.misuse "lull.luasocket gives only the first certificate of the peer's chain"
  end
  local stream = secure_stream("getpeercertificate", self)
  if not stream then return nil, "closed" end
  local pem = import("tls").peer_certificate(stream)
  return pem and stock.loadcertificate(pem)
end

function methods:getpeerverification()
  local stream, handle = secure_stream("getpeerverification", self)
  if not stream then return false, "closed" end
  local fault = select(4, native.describe_tls(handle))
  if fault then return false, fault end
  return true
end

function methods:getalpn()
  local stream = secure_stream("getalpn", self)
  return stream and import("native.tls").protocol(stream) or nil
end

function methods:getsniname()
  local stream, handle = secure_stream("getsniname", self)
  return stream and select(5, native.describe_tls(handle))
end

function methods:info(field)
  local stream, handle = secure_stream("info", self)
  if not stream then return nil, "closed" end
  local version, line, bits = native.describe_tls(handle)
  local info = { protocol = version, bits = bits + 0.0, algbits = bits + 0.0, export = false }
  info.cipher, info.key, info.authentication, info.encryption, info.mac =
    string.match(line, "^(%S+).*Kx=(%S+).*Au=(%S+).*Enc=(%S+).*Mac=(%S+)")
  if field then return info[field] end
  return info
end

for name in
  string.gmatch(
    "exportkeyingmaterial getfinished getpeerchain getpeerfinished setdane settlsa",
    "%a+"
  )
do
  methods[name] = function()
    core.misuse(string.format("lull.luasocket has no '%s'", name))
  end
end

object.define(CLASS, transfer.methods, methods)

---@param module table
function ssl.adapt(module)
  stock.wrap, stock.newcontext = module.wrap, module.newcontext
  stock.loadcertificate = module.loadcertificate
  module.wrap, module.newcontext = wrap, newcontext
end

return ssl
