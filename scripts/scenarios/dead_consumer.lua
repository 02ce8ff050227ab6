-- A consumer dies on item 5 and never calls task_done, so `queue:join()` would wait for ever.
-- In asyncio the cure is a watchdog that polls the consumers. `lull.each` needs none: the first
-- failure stops the pool and is raised at once.
-- (lull also prints the dead consumer's error on stderr as it happens. No error is ever silent.)
local lull = require "lull"

local items = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 }

local function work(item)
  lull.sleep(0.2)
  if item == 5 then error("bad item " .. item, 0) end
end

local function consume(queue)
  for item in queue:items() do
    work(item)
    queue:task_done()
  end
end

local function produce(queue)
  for _, item in ipairs(items) do
    queue:put(item)
  end
  queue:join()
end

local function with_watchdog()
  local queue = lull.queue(3)
  local producer = lull.spawn(produce, queue)
  local consumers = {}
  for index = 1, 3 do
    consumers[index] = lull.spawn(consume, queue)
  end
  local _ <close> = lull.defer(function() -- however this function ends, leave no task behind
    producer:cancel()
    for _, consumer in ipairs(consumers) do
      consumer:cancel()
    end
  end)

  while not producer:done() do
    lull.sleep(1)
    for _, consumer in ipairs(consumers) do
      if consumer:done() then consumer:await() end -- raises the error that it died of
    end
  end
end

local function with_each()
  lull.each(items, work, { limit = 3 })
end

local function time_failure(name, pool)
  local start = lull.now()
  local ok, problem = lull.try(pool)
  if not ok then print(("%s noticed at %.1f s: %s"):format(name, lull.now() - start, problem)) end
end

time_failure("watchdog", with_watchdog)
time_failure("each", with_each)
