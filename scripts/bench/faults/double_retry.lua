-- A request that timed out is sent again, and both are carried out. The cure is to number the
-- requests.
local lull = require "lull"
local net = require "lull.net"
local sim = require "lull.sim"
local is_cured = ... == "cured"

local stock, seen = 10, {}

sim.host("store", function()
  assert(net.listen("0.0.0.0", 7000)):serve(function(stream)
    local order = stream:read_line()
    if not order then return end
    if not (is_cured and seen[order]) then stock = stock - 1 end
    seen[order] = true
    stream:write "done\n"
  end)
end)
lull.sleep(1)

local function send(order)
  local stream <close> = assert(net.connect("store", 7000))
  stream:write(order .. "\n")
  return assert(stream:read_line())
end

for order = 1, 3 do
  lull.retry({ attempts = 100 }, lull.timeout, 1, send, order)
end
assert(stock == 7, "an order was filled twice")
