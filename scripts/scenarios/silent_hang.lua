-- dead_consumer.lua with no watchdog. A consumer dies on item 5 and never calls task_done, so
-- `queue:join()` waits for ever. asyncio would hang here without a word. lull prints the consumer's
-- error on stderr, then what each task is waiting for, and ends the run with a "deadlock" error.
local lull = require "lull"

local function consume(queue)
  for item in queue:items() do
    lull.sleep(0.2)
    if item == 5 then error("bad item " .. item, 0) end
    queue:task_done()
  end
end

local function produce()
  local queue = lull.queue(3)
  for number = 1, 3 do
    lull.spawn({ name = "consumer " .. number }, consume, queue)
  end
  for item = 1, 10 do
    queue:put(item)
  end
  print "all 10 items are queued: waiting for join"
  queue:join()
  print "this line is never reached"
end

-- A deadlock fails the innermost run that holds all of it, so the caller of that run can catch it.
local _, problem = lull.try(lull.run, produce)
assert(lull.kind(problem) == "deadlock", problem)
print(("caught a deadlock at %.1f s"):format(lull.now()))
