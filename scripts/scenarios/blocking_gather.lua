-- Three jobs are gathered, and still run one after another: 6 s in all. Tasks take turns only where
-- one of them waits, and a blocking call is no wait: it holds the thread that they all share.
-- lull names the guilty line on stderr. Run this with --timeline, then async_gather.lua.
local lull = require "lull"

local function job(name)
  print(("%s start t=%.0f"):format(name, lull.now()))
  lull.blocking_sleep(2) -- nothing else can run meanwhile
  print(("%s finish t=%.0f"):format(name, lull.now()))
end

lull.gather(
  lull.spawn({ name = "alpha" }, job, "alpha"),
  lull.spawn({ name = "beta" }, job, "beta"),
  lull.spawn({ name = "gamma" }, job, "gamma")
)
