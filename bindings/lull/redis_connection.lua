--- A connection to Redis: its URL, the login, commands and replies. No message holds the password.
local import = ...
local lull = import "lull"
local native = import "native.redis"
local net = import "net"
local unescape = import("native.http_text").unescape

local connections = {}

local DEFAULT_PORT = 6379
--- A server that neither takes nor sends a piece for this many seconds counts as lost.
local SILENCE_LIMIT = 10
local PIECE_SIZE = 256 * 1024

--- By the first word of Redis's error. Any other is "EREDIS".
local CODES = { NOAUTH = "EACCES", WRONGPASS = "EACCES", NOPERM = "EACCES", LOADING = "EAGAIN" }

---@class lull.private.RedisPlace
---@field host string
---@field port integer
---@field is_secure boolean
---@field shown string `host:port`, for messages
---@field database string?
---@field login (fun(): string[])? Gives the command. As a function, no dump of a table shows it.
---@field tls (boolean|lull.TlsOptions)?

---@param credentials string
---@return fun(): string[]
local function login_from(credentials)
  local user, password = string.match(credentials, "^([^:]*):(.*)$")
  return function()
    if user and user ~= "" then return { "AUTH", unescape(user), unescape(password) } end
    return { "AUTH", unescape(password or credentials) }
  end
end

--- A password may be anywhere in a URL that is wrong, so the message quotes none of it.
---@param cause string
---@return nil, string message, string code
local function refuse_url(cause)
  local form = "redis://[[user]:password@]host[:port][/database]"
  return nil, string.format("bad Redis URL: %s; the form is %s", cause, form), "EINVAL"
end

--- All up to the last `@` is the credentials, so a password needs no escape but that of `%`.
---@param url string
---@return lull.private.RedisPlace? place, string? message, string? code
function connections.parse_url(url)
  local scheme, rest = string.match(url, "^%s*(%a+)://(.*%S)")
  scheme = scheme and string.lower(scheme)
  if scheme ~= "redis" and scheme ~= "rediss" then
    return refuse_url "it must begin with redis:// or rediss://, and a host"
  end
  local credentials, address = string.match(rest, "^(.*)@(.*)$")
  local host, tail = string.match(address or rest, "^%[([%x:.]+)%](.*)$")
  if not host then
    host, tail = string.match(address or rest, "^([%w._-]+)(.*)$")
  end
  if not host then return refuse_url "it has no host" end
  local digits, path = string.match(tail, "^:(%d+)(.*)$")
  local port = digits and tonumber(digits) or DEFAULT_PORT
  if port < 1 or port > 65535 then return refuse_url "the port must be from 1 to 65535" end
  local database = string.match(path or tail, "^/?(%d*)$")
  if not database then
    return refuse_url "only a port and a database's number may follow the host"
  end
  local has_login = credentials and credentials ~= "" and credentials ~= ":"
  return {
    host = host,
    port = port,
    is_secure = scheme == "rediss",
    shown = string.format(string.find(host, ":") and "[%s]:%d" or "%s:%d", host, port),
    database = string.find(database, "[1-9]") and database or nil,
    login = has_login and login_from(credentials) or nil,
  }
end

---@class lull.private.RedisConnection
---@field stream lull.Stream
---@field reader any
---@field shown string
---@field is_kept boolean? Whether `<close>` leaves it open.
local Connection = {}
Connection.__index = Connection

function Connection:close()
  self.stream:abort()
end

function Connection:__close()
  if not self.is_kept then self:close() end
end

---@param shown string
---@param in_time boolean
---@return any result, string? message, string? code
local function unless_silent(shown, in_time, ...)
  if in_time then return ... end
  return nil, string.format("%s: no answer for %d s", shown, SILENCE_LIMIT), "ETIMEDOUT"
end

--- Calls a method of the stream, within the limit on silence.
---@param name string
---@return any result, string? message, string? code
function Connection:transfer(name, ...)
  return unless_silent(self.shown, lull.within(SILENCE_LIMIT, self.stream[name], self.stream, ...))
end

---@param words string[]
---@return true? sent, string? message, string? code
function Connection:send(words)
  local parts = { "*" .. #words }
  for index, word in ipairs(words) do
    parts[2 * index], parts[2 * index + 1] = "$" .. #word, word
  end
  parts[#parts + 1] = ""
  local bytes = table.concat(parts, "\r\n")
  for first = 1, #bytes, PIECE_SIZE do
    local piece = string.sub(bytes, first, first + PIECE_SIZE - 1)
    local sent, message, code = self:transfer("write", piece)
    if not sent then return nil, message, code end
  end
  return true
end

--- Gives the next reply, in which Redis's nil is false. An error from Redis is a failure.
---@return any reply, string? message, string? code
function Connection:receive()
  local reply, complaint = self.reader:read ""
  while reply == nil and not complaint do
    local bytes, message, code = self:transfer "read"
    if code == "EOF" then
      return nil, self.shown .. ": Redis closed the connection", "ECONNRESET"
    end
    if not bytes then return nil, message, code end
    reply, complaint = self.reader:read(bytes)
  end
  if complaint then return nil, self.shown .. ": not a reply of Redis: " .. complaint, "EPROTO" end
  if type(reply) ~= "table" or not reply.error then return reply end
  -- Redis quotes the arguments of a command that it does not know, and those of AUTH are secret.
  local text = string.gsub(reply.error, ", with args beginning with.*", "")
  return nil, self.shown .. ": " .. text, CODES[string.match(text, "^%u+")] or "EREDIS"
end

---@param words string[]
---@return any reply, string? message, string? code
function Connection:call(words)
  local sent, message, code = self:send(words)
  if not sent then return nil, message, code end
  return self:receive()
end

--- Connects, logs in, and selects the database.
---@param place lull.private.RedisPlace
---@return lull.private.RedisConnection? connection, string? message, string? code
function connections.open(place)
  local reader, options = native.reader(), { tls = place.tls }
  local stream, message, code = unless_silent(
    place.shown,
    lull.within(SILENCE_LIMIT, net.connect, place.host, place.port, options)
  )
  if not stream then return nil, message, code end
  local self <close> =
    setmetatable({ stream = stream, reader = reader, shown = place.shown }, Connection)
  local commands = { place.login and place.login() or { "PING" } }
  commands[2] = place.database and { "SELECT", place.database }
  for _, command in ipairs(commands) do
    _, message, code = self:call(command)
    if message then return nil, message, code end
  end
  self.is_kept = true
  return self
end

return connections
