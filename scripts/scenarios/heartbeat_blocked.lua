-- A heartbeat should tick each second, but never does: the main task blocks for 3 s, and no timer
-- can fire while it holds the thread. A server would be as deaf to its clients.
local lull = require "lull"

local heartbeat = lull.spawn({ name = "heartbeat" }, function()
  for _ in lull.every(1) do
    print(("tick t=%.0f"):format(lull.now()))
  end
end)
lull.sleep(0) -- give it a turn, so that it starts

print "blocking for 3 s"
lull.blocking_sleep(3)
print(("back at t=%.0f"):format(lull.now()))
heartbeat:cancel()
