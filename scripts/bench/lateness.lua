-- How late a 1 ms sleep ends on an idle loop. Exits 1 if one ends early, or the median is 0.2 ms.
-- Usage: lull scripts/bench/lateness.lua
local lull = require "lull"

local late = {} ---@type number[]
for index = 1, 2000 do
  local start = lull.now()
  lull.sleep(0.001)
  late[index] = (lull.now() - start) * 1000 - 1
end
table.sort(late)

local least, median, high = late[1], late[#late // 2], late[#late * 99 // 100]
print(("1 ms sleep, late by [ms]: least %.3f  median %.3f  p99 %.3f"):format(least, median, high))
lull.exit(least >= 0 and median < 0.2)
