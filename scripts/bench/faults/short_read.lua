-- A client takes one read to be one whole reply. The cure is to read a line.
local lull = require "lull"
local net = require "lull.net"
local sim = require "lull.sim"
local is_cured = ... == "cured"

sim.host("clock", function()
  assert(net.listen("0.0.0.0", 37)):serve(function(stream)
    stream:write "twelve o'clock\n"
  end)
end)
lull.sleep(1)

local stream <close> = assert(net.connect("clock", 37))
local reply = is_cured and stream:read_line() .. "\n" or stream:read()
assert(reply == "twelve o'clock\n", "the reply was cut short")
