--- What a program sends to an attached prompt. `print` cannot wait, and a line that holds the loop
--- should still be heard. So a message goes straight to the socket, and what does not fit there is
--- kept for a task to write.
local import = ...
local lull = import "lull"
local wire = import "repl.wire"

--- While this many bytes wait for a prompt that does not read, further output is dropped.
local MOST_WAITING = 32 * 1024 * 1024
local PIECE_SIZE = 64 * 1024

---@class repl.Outbox
---@field native repl.ConsoleNative
---@field stream lull.Stream
---@field pieces string[] that wait, from `first` to `last`
---@field first integer
---@field last integer
---@field size integer of those pieces
---@field dropped integer bytes of output, which the prompt has yet to be told of
---@field is_writing boolean a piece is on its way, and nothing may overtake it
---@field has_pieces lull.Event
local Outbox = {}
Outbox.__index = Outbox

---@private
---@return string
function Outbox:take()
  local piece = self.pieces[self.first]
  self.pieces[self.first], self.first, self.size = nil, self.first + 1, self.size - #piece
  return piece
end

--- Sends what the socket takes without a wait.
function Outbox:flush()
  if self.is_writing then return end
  self.is_writing = true -- a finalizer may print meanwhile
  while self.first <= self.last do
    local piece = self.pieces[self.first]
    local sent = self.native.send(self.stream, piece)
    if sent < #piece then
      self.pieces[self.first], self.size = piece:sub(sent + 1), self.size - sent
      self.has_pieces:set()
      break
    end
    self:take()
  end
  self.is_writing = false
end

---@private
---@param piece string
function Outbox:add(piece)
  self.last, self.size = self.last + 1, self.size + #piece
  self.pieces[self.last] = piece
end

---@param ... string|integer
function Outbox:send(...)
  local dropped = self.dropped
  if dropped > 0 then
    self.dropped = 0
    local note = "\nlull: %d bytes of output came too fast for this console, and were dropped\n"
    self:add(wire.encode("err", note:format(dropped)))
  end
  self:add(wire.encode(...))
  self:flush()
end

---@param kind "out"|"err"
---@param text string
function Outbox:send_output(kind, text)
  for first = 1, #text, PIECE_SIZE do
    if self.size >= MOST_WAITING then self:flush() end
    if self.size >= MOST_WAITING then
      self.dropped = self.dropped + #text - first + 1
      return
    end
    self:send(kind, text:sub(first, first + PIECE_SIZE - 1))
  end
end

--- Writes all that waits. Gives false if the connection is lost.
---@return boolean
function Outbox:drain()
  self.is_writing = true
  while self.first <= self.last do
    if not self.stream:write(self:take()) then return false end
  end
  self.is_writing = false
  return true
end

--- The body of the task that writes.
function Outbox:keep_draining()
  repeat
    self.has_pieces:clear()
    local is_connected = self:drain()
    if is_connected then self.has_pieces:wait() end
  until not is_connected
end

---@param native repl.ConsoleNative
---@param stream lull.Stream
---@return repl.Outbox
return function(native, stream)
  local outbox = { native = native, stream = stream, pieces = {}, first = 1, last = 0, size = 0 }
  outbox.dropped, outbox.is_writing, outbox.has_pieces = 0, false, lull.event()
  return setmetatable(outbox, Outbox)
end
