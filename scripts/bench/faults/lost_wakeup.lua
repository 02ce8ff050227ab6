-- A consumer looks at a flag, waits, and only then asks to be woken. The cure is to look again.
local lull = require "lull"
local is_cured = ... == "cured"

local is_ready, waiter = false, nil

lull.gather(function()
  if is_ready then return end
  lull.sleep(0)
  if is_cured and is_ready then return end
  waiter = lull.event { name = "wakeup" }
  waiter:wait()
end, function()
  for _ = 1, 10 do
    lull.sleep(0)
  end
  is_ready = true
  if waiter then waiter:set() end
end)
