-- A pool has only so many threads. 1,000 jobs of 10 ms on four of them take 2.5 s, and the last
-- spends nearly all of that in the queue. The jobs wait, but the loop goes on ticking.
local lull = require "lull"

local pool <close> = lull.thread_pool { size = 4 }
local done, most_busy, slowest, ticks = 0, 0, 0, 0

lull.spawn({ name = "heartbeat", daemon = true }, function()
  for _ in lull.every(0.1) do
    ticks = ticks + 1
    most_busy = math.max(most_busy, lull.stats().threads.busy)
  end
end)

local function job()
  local submitted = lull.now()
  pool:run(lull.blocking_sleep, 0.01)
  slowest = math.max(slowest, lull.now() - submitted)
  done = done + 1
end

lull.group(function(group)
  for _ = 1, 1000 do
    group:spawn(job)
  end
end)

print(("jobs done: %d"):format(done))
print(("most threads busy: %d"):format(most_busy))
print(("slowest job: %.1f s"):format(slowest))
print(("ticks seen: %d"):format(ticks))
