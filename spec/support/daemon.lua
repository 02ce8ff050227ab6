-- Runs a server program for the length of a spec. It is stopped when the spec's process ends, in
-- whatever way. All calls here block.
local command = require "spec.support.command"
local lull = require "lull"

local daemon = {}

-- The shell's input is a pipe from the spec, and the end of that input stops the server.
local SUPERVISOR = [[
exec 3<&0 >>LOG 2>&1
PROGRAM </dev/null 3<&- &
server=$!
{ read -r signal <&3; kill -"${signal:-QUIT}" $server; } &
reader=$!
wait $server
kill $reader
echo "the server has ended"
read -r _
]]

local Daemon = {}
Daemon.__index = Daemon

-- Sends the signal, such as "TERM", and waits for the server's end. Harmless on a stopped one.
function Daemon:stop(signal)
  local pipe = self.pipe
  if not pipe then return end
  self.pipe = nil
  pipe:write(signal, "\n\n")
  pipe:close()
end

-- Starts the program `words`, and waits until its output has the text `ready`. Gives nil and that
-- output if it ends first. `last_signal` stops it if the spec does not.
function daemon.start(words, log, ready, last_signal)
  local quoted = {}
  for index, word in ipairs(words) do
    quoted[index] = command.quote(word)
  end
  command.write_file(log, "")
  local parts =
    { LOG = command.quote(log), PROGRAM = table.concat(quoted, " "), QUIT = last_signal }
  local pipe = assert(io.popen(SUPERVISOR:gsub("%u+", parts), "w"))
  local self = setmetatable({ pipe = pipe }, Daemon)
  for _ = 1, 6000 do
    local output = command.read_file(log)
    if output:find(ready, 1, true) then return self end
    if output:find("the server has ended", 1, true) then break end
    lull.blocking_sleep(0.01)
  end
  self:stop "KILL"
  return nil, command.read_file(log)
end

-- Calls `start(port)` until it finds a free port. The ports are below those that the system hands
-- out, so no connection takes one while its server restarts.
function daemon.on_free_port(start)
  local random <close> = assert(io.open("/dev/urandom", "rb"))
  while true do
    local started, output = start(10000 + string.unpack("I4", random:read(4)) % 20000)
    if started then return started end
    assert(output:find("Address already in use", 1, true), output)
  end
end

return daemon
