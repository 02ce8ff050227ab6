-- For specs of WebSocket: servers, and a peer that reads and writes raw frames, on loopback.
local lull = require "lull"
local process = require "lull.process"
local sockets = require "spec.support.sockets"
local web = require "spec.support.web"
local websocket = require "lull.websocket"

local websockets = {}

websockets.OPCODES = { more = 0, text = 1, binary = 2, close = 8, ping = 9, pong = 10 }
local NAMES = {}
for name, opcode in pairs(websockets.OPCODES) do
  NAMES[opcode] = name
end

-- The example of RFC 6455, section 1.3.
websockets.KEY, websockets.ACCEPT = "dGhlIHNhbXBsZSBub25jZQ==", "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="

local function masked(payload, mask)
  if mask == "\0\0\0\0" then return payload end
  return (
    payload:gsub("()(.)", function(at, byte)
      return string.char(byte:byte() ~ mask:byte((at - 1) % 4 + 1))
    end)
  )
end

local Peer = {}
Peer.__index = Peer

function Peer:__close()
  self.stream:close()
end

-- The bytes of a frame. `changes` may hold `fin = false`, `rsv`, `masks` and a false `length`.
-- A long payload gets a mask of zeros, which is quick.
function Peer:frame(opcode, payload, changes)
  payload, changes = payload or "", changes or {}
  local masks, length = changes.masks, changes.length or #payload
  if masks == nil then masks = self.masks end
  local first = (changes.fin == false and 0 or 128) | (changes.rsv or 0) << 4
  local short = length < 0 and 127 or length < 126 and length or length < 65536 and 126 or 127
  local head =
    string.char(first | (websockets.OPCODES[opcode] or opcode), short | (masks and 128 or 0))
  if short > 125 then head = head .. string.pack(short == 126 and ">I2" or ">i8", length) end
  if not masks then return head .. payload end
  local mask = #payload > 5000 and "\0\0\0\0" or "\x37\xFA\x21\x3D"
  return head .. mask .. masked(payload, mask)
end

function Peer:send(...)
  assert(self.stream:write(self:frame(...)))
end

-- Gives the next frame's opcode by name, its payload and its mask; or nil and the stream's code.
function Peer:read()
  local head, _, code = self.stream:read_exactly(2)
  if not head then return nil, code end
  local first, second = head:byte(1, 2)
  assert(first & 0xF0 == 0x80, "the frame is fragmented, or has a reserved bit")
  assert((second >= 128) ~= self.masks, "only a client masks its frames")
  local length = second & 127
  if length > 125 then
    local format = length == 126 and ">I2" or ">i8"
    length = format:unpack(assert(self.stream:read_exactly(format:packsize())))
  end
  local mask = second >= 128 and assert(self.stream:read_exactly(4)) or "\0\0\0\0"
  local payload = assert(self.stream:read_exactly(length))
  return NAMES[first & 15], length > 1e6 and payload or masked(payload, mask), mask
end

-- The code and reason of the next frame, which must be a close frame.
function Peer:read_close()
  local name, payload = self:read()
  assert(name == "close", ("a close frame expected, got %s %s"):format(name, payload))
  if payload ~= "" then return (">I2"):unpack(payload), payload:sub(3) end
end

function websockets.close_payload(code, reason)
  return (">I2"):pack(code) .. (reason or "")
end

-- As web.serve, for a server that calls `fn` with each socket.
function websockets.serve(fn, options, listener)
  local server = web.serve(function(request)
    return websocket.accept(request, fn, options)
  end, nil, listener)
  server.url = server.url:gsub("^http", "ws")
  return server
end

function websockets.echo(socket)
  for data, kind in socket:messages() do
    (kind == "text" and socket.send or socket.send_binary)(socket, data)
  end
end

-- The text of a client's request. `changes` replaces its headers, or with `false` leaves them out.
function websockets.request(changes, first_line)
  local headers = {
    ["Host"] = "lull.test",
    ["Upgrade"] = "websocket",
    ["Connection"] = "Upgrade",
    ["Sec-WebSocket-Key"] = websockets.KEY,
    ["Sec-WebSocket-Version"] = "13",
  }
  for name, value in pairs(changes or {}) do
    headers[name] = value or nil
  end
  local lines = { first_line or "GET / HTTP/1.1" }
  for name, value in pairs(headers) do
    lines[#lines + 1] = name .. ": " .. value
  end
  return table.concat(lines, "\r\n") .. "\r\n\r\n"
end

function websockets.peer(stream, masks)
  return setmetatable({ stream = stream, masks = masks }, Peer)
end

-- A raw client of `server`, after the handshake.
function websockets.raw_client(server)
  local stream = web.connect(server, websockets.request())
  assert(web.read_response(stream).status == 101)
  return websockets.peer(stream, true)
end

-- The head of a server's answer to a request with these headers, without its empty line.
function websockets.answer(headers)
  local key = headers["sec-websocket-key"] .. "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
  local line = "openssl sha1 -binary | base64"
  local accept = assert(process.run({ "sh", "-c", line }, { stdin = key })).stdout:sub(1, -2)
  return "HTTP/1.1 101 Switching Protocols\r\nUpgrade: WebSocket\r\nConnection: upgrade\r\n"
    .. ("Sec-WebSocket-Accept: %s\r\n"):format(accept)
end

local function lull_as_client(options)
  local listener <close> = sockets.listen()
  local url = ("ws://%s:%d"):format(sockets.HOST, listener.port)
  local connecting = lull.spawn(websocket.connect, url, options)
  local stream = assert(listener:accept())
  local _, headers = web.read_head(stream)
  assert(stream:write(websockets.answer(headers), "\r\n"))
  return assert(connecting:await()), websockets.peer(stream, false)
end

local function lull_as_server(options)
  local accepted = lull.queue()
  local server = websockets.serve(function(socket)
    accepted:put(socket)
    lull.sleep(math.huge)
  end, options)
  local peer = websockets.raw_client(server)
  return accepted:get(), peer, server
end

-- Gives a socket of lull's that has the `role` "client" or "server"; its raw peer; and a value for
-- `<close>` that ends them.
function websockets.pair(role, options)
  local socket, peer, server = (role == "client" and lull_as_client or lull_as_server)(options)
  return socket,
    peer,
    lull.defer(function()
      local _ <close> = server
      peer.stream:close()
      socket:close()
    end)
end

return websockets
