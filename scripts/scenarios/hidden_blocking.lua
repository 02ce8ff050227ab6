-- Blocking hides well. These two jobs look concurrent, but the helper they call holds the whole
-- thread, so they run one after the other. lull names the guilty line on stderr.
local lull = require "lull"

local function fetch(name)
  lull.blocking_sleep(2) -- stands for a blocking HTTP client or database driver
  return "the page of " .. name
end

local function job(name)
  print(("%s start t=%.0f"):format(name, lull.now()))
  local page = fetch(name)
  print(("%s finish t=%.0f"):format(name, lull.now()))
  return page
end

lull.gather(
  lull.spawn({ name = "alpha" }, job, "alpha"),
  lull.spawn({ name = "beta" }, job, "beta")
)
