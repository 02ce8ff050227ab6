-- heartbeat_blocked.lua with a wait in place of the blocking call: the heartbeat goes on ticking.
local lull = require "lull"

local heartbeat = lull.spawn({ name = "heartbeat" }, function()
  for _ in lull.every(1) do
    print(("tick t=%.0f"):format(lull.now()))
  end
end)

-- This wait is also the turn in which the heartbeat starts. Its third tick is therefore due just
-- after the pause ends, and the cancellation always comes first.
print "pausing for 3 s"
lull.sleep(3)
print(("back at t=%.0f"):format(lull.now()))
heartbeat:cancel()
