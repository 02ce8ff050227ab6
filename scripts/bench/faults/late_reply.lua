-- After a timeout a client goes on with the same connection, and takes the late reply for the
-- next. The cure is to skip replies to other questions.
local lull = require "lull"
local net = require "lull.net"
local sim = require "lull.sim"
local is_cured = ... == "cured"

sim.host("echo", function()
  assert(net.listen("0.0.0.0", 7)):serve(function(stream)
    for line in stream:lines() do
      stream:write(line .. "\n")
    end
  end)
end)
lull.sleep(1)

local stream <close> = assert(net.connect("echo", 7))

local function ask(question)
  stream:write(question .. "\n")
  local reply
  repeat
    reply = stream:read_line()
  until reply == question or not is_cured
  return reply
end

for number = 1, 5 do
  local ok, reply = pcall(lull.timeout, 2, ask, "question " .. number)
  assert(not ok or reply == "question " .. number, "the reply was to another question")
end
