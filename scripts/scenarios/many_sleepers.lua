-- 10,000 tasks each sleep for a second, and all are done in about one. A task that waits takes a
-- little memory, and no thread.
local lull = require "lull"

local done = 0

local function sleeper()
  lull.sleep(1)
  done = done + 1
end

for _ = 1, 10000 do
  lull.spawn(sleeper)
end

-- Wait for all tasks. `lull.tasks()` holds this one too, and a task cannot wait for itself.
-- (Spawning the sleepers in a `lull.group` would do the same, and is the usual way.)
local others = {}
for _, task in ipairs(lull.tasks()) do
  if task ~= lull.current() then others[#others + 1] = task end
end
lull.gather_settled(others)

print(("%d sleepers done at %.1f s"):format(done, lull.now()))
