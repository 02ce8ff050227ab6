-- One producer feeds three consumers through a queue. The queue holds three items at most, so a
-- fast producer waits for the consumers instead of filling memory.
-- This builds the pool by hand; `lull.each(source, fn, { limit = 3 })` is the same in one call.
local lull = require "lull"

local function consume(queue)
  while true do
    local item = queue:get() -- waits while the queue is empty
    print("consuming " .. item)
    lull.sleep(math.random()) -- the work
    print("consumed " .. item)
    queue:task_done()
  end
end

-- Runs `produce(queue)` beside three consumers, until all that it put has been consumed.
local function with_consumers(produce)
  local queue = lull.queue(3)
  lull.group(function(consumers)
    for _ = 1, 3 do
      consumers:spawn(consume, queue)
    end
    produce(queue)
    queue:join() -- waits for one task_done for each put
    consumers:cancel() -- they would wait for more for ever
  end)
end

print "pattern A" -- the items are all at hand
with_consumers(function(queue)
  for _, item in ipairs { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 } do
    queue:put(item) -- waits while the queue is full
  end
end)

print "pattern B" -- the items take time to come, and a generator may wait between them
with_consumers(function(queue)
  local items <close> = lull.generator(function()
    for item = 1, 10 do
      lull.sleep(0.2)
      print("producing " .. item)
      coroutine.yield(item)
    end
  end)
  for item in items do
    queue:put(item)
  end
end)
