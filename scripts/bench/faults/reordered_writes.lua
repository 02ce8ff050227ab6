-- Two writes go out on two connections, half a second apart, and the last to arrive wins. The
-- cure is to keep the highest version.
local lull = require "lull"
local net = require "lull.net"
local sim = require "lull.sim"
local is_cured = ... == "cured"

local stored = 0

sim.host("store", function()
  assert(net.listen("0.0.0.0", 7000)):serve(function(stream)
    local version = assert(math.tointeger(stream:read_line()))
    if not is_cured or version > stored then stored = version end
    stream:write "done\n"
  end)
end)

lull.each({ 1, 2 }, function(version)
  lull.sleep(version / 2)
  local stream <close> = assert(net.connect("store", 7000))
  stream:write(version .. "\n")
  assert(stream:read_line())
end)
assert(stored == 2, "an old write replaced a newer one")
