-- A cache that has restarted fills itself from the store, and a slow answer replaces a newer
-- value that was pushed meanwhile. The cure is to fill only an empty cache.
local lull = require "lull"
local net = require "lull.net"
local sim = require "lull.sim"
local is_cured = ... == "cured"

local price, cached = 1, nil

sim.host("store", function()
  assert(net.listen("0.0.0.0", 7000)):serve(function(stream)
    stream:write(price .. "\n")
  end)
end)
lull.sleep(1)

local cache = sim.host("cache", function()
  cached = nil
  local listener = assert(net.listen("0.0.0.0", 7001))
  lull.spawn(listener.serve, listener, function(stream)
    cached = tonumber((stream:read_line()))
    stream:write "done\n"
  end)
  local stream <close> = assert(net.connect("store", 7000))
  local answer = tonumber((stream:read_line()))
  if not (is_cured and cached) then cached = answer end
end)
lull.sleep(60)

cache:restart()
lull.sleep(0.5)
price = 2
local push <close> = assert(net.connect("cache", 7001))
push:write(price .. "\n")
assert(push:read_line())
lull.sleep(60)
assert(cached == price, "the cache is stale")
