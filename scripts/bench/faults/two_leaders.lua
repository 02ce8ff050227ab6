-- A leader counts its lease from when the grant arrives, so after a partition it outlasts the one
-- that the arbiter counts. The cure is to count from when it asked.
local lull = require "lull"
local net = require "lull.net"
local sim = require "lull.sim"
local is_cured = ... == "cured"

local LEASE, MARGIN = 5, 0.25
local leads_until = { a = 0, b = 0 }

sim.host("arbiter", function()
  local holder, expiry = nil, 0
  assert(net.listen("0.0.0.0", 7000)):serve(function(stream)
    local name = stream:read_line()
    if not name or (name ~= holder and lull.now() < expiry) then return end
    holder, expiry = name, lull.now() + LEASE
    stream:write "granted\n"
  end)
end)

local function ask(name)
  local stream <close> = assert(net.connect("arbiter", 7000))
  stream:write(name .. "\n")
  return stream:read_line() == "granted"
end

local function campaign(name, start, pause)
  sim.host(name, function()
    lull.sleep(start)
    while true do
      local asked = lull.now()
      local ok, is_granted = pcall(lull.timeout, 4, ask, name)
      if ok and is_granted then
        leads_until[name] = (is_cured and asked or lull.now()) + LEASE - MARGIN
      end
      lull.sleep(pause)
    end
  end)
end

campaign("a", 0.5, 1)
campaign("b", 2, 0.2)
lull.sleep(4)
sim.partition("a", "arbiter")
for _ = 1, 100 do
  lull.sleep(0.1)
  assert(math.min(leads_until.a, leads_until.b) <= lull.now(), "there are two leaders")
end
