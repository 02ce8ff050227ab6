-- Lag is how late work runs. A monitor finds it by comparing when it meant to wake with when it
-- did, while another task blocks now and then. lull.stats() has the same figure with no code.
local lull = require "lull"

local worst = 0

local function monitor()
  while true do
    local meant = lull.now() + 0.5
    lull.sleep(0.5)
    local lag = lull.now() - meant
    worst = math.max(worst, lag)
    print(("woke %.1f s late"):format(lag))
  end
end

local function careless_worker()
  for _, seconds in ipairs { 0.5, 0.8 } do
    lull.sleep(0.8)
    lull.blocking_sleep(seconds)
  end
  lull.sleep(0.2)
end

lull.spawn({ name = "monitor", daemon = true }, monitor)
lull.spawn({ name = "worker" }, careless_worker):await()
print(("worst lag by the monitor: %.1f s"):format(worst))
print(("worst lag by lull.stats: %.1f s"):format(lull.stats().lag.max))
