-- blocking_gather.lua with one call changed. `lull.sleep` suspends only the task that calls it, so
-- the three jobs wait at the same time: 2 s in all.
local lull = require "lull"

local function job(name)
  print(("%s start t=%.0f"):format(name, lull.now()))
  lull.sleep(2) -- the others run meanwhile
  print(("%s finish t=%.0f"):format(name, lull.now()))
end

lull.gather(
  lull.spawn({ name = "alpha" }, job, "alpha"),
  lull.spawn({ name = "beta" }, job, "beta"),
  lull.spawn({ name = "gamma" }, job, "gamma")
)
