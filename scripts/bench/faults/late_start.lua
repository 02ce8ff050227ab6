-- A worker uses settings that another task loads, and counts on its own 200 steps taking longer.
-- The cure is to await the loader.
local lull = require "lull"
local is_cured = ... == "cured"

local settings

local loader = lull.spawn({ name = "loader" }, function()
  lull.sleep(0)
  settings = { limit = 10 }
end)

for _ = 1, 200 do
  lull.sleep(0)
end
if is_cured then loader:await() end
assert(settings, "the settings were not loaded yet")
