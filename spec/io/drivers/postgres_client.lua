-- Enough of a client for PostgreSQL to make the calls that pgmoon makes, on either kind of socket.
local digest = require "openssl.digest"

local Client = {}
Client.__index = Client

local function md5(text)
  return ("%016x%016x"):format(string.unpack(">i8i8", digest.new("md5"):final(text)))
end

function Client:send(kind, body)
  local message = { kind, { string.pack(">i4", #body + 4), body } }
  assert(self.sock:send(self.is_cosocket and message or kind .. table.concat(message[2])))
end

-- Reads until the server is ready, and gives the first column of the last row.
function Client:finish()
  local value
  repeat
    local kind = assert(self.sock:receive(1))
    local size = string.unpack(">i4", (assert(self.sock:receive(4))))
    local body = assert(self.sock:receive(size - 4))
    assert(kind ~= "E", body)
    if kind == "D" then value = string.unpack(">s4", body, 3) end
    if kind == "R" and #body == 8 then
      self:send("p", "md5" .. md5(md5 "secretlull" .. body:sub(5)) .. "\0")
    end
  until kind == "Z"
  return value
end

function Client:query(text)
  self:send("Q", text .. "\0")
  return self:finish()
end

-- `upgrade(sock)` gives the socket to use once the server has agreed to TLS.
return function(sock, port, upgrade)
  local self = setmetatable({ sock = sock, is_cosocket = sock.getreusedtimes ~= nil }, Client)
  assert(sock:connect("127.0.0.1", port))
  if self.is_cosocket and sock:getreusedtimes() > 0 then return self end
  self:send("", string.pack(">i4", 80877103))
  assert(sock:receive(1) == "S")
  self.sock = upgrade(sock)
  self:send("", "\0\3\0\0user\0lull\0database\0postgres\0\0")
  self:finish()
  return self
end
