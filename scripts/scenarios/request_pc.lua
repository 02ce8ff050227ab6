-- The producer and its consumers as one function that you can use again. `request_pc` feeds a list
-- or a generator through a queue to some consumers, waits with `join`, and keeps a watchdog in
-- case a consumer dies. Then `lull.each` does the same work, and is all of that in one call.
local lull = require "lull"

local function produce(queue, source)
  if type(source) == "table" then
    for _, item in ipairs(source) do
      queue:put(item) -- waits while the queue is full
    end
  else
    for item in source do
      queue:put(item)
    end
  end
  queue:join() -- waits for one task_done for each put
end

local function consume(queue, fn)
  for item in queue:items() do
    fn(item)
    queue:task_done()
  end
end

-- Calls `fn(item)` for each item of `source`, in `consumers` tasks.
local function request_pc(consumers, fn, source)
  local queue = lull.queue(consumers)
  local producer = lull.spawn(produce, queue, source)
  local tasks = { producer }
  for _ = 1, consumers do
    tasks[#tasks + 1] = lull.spawn(consume, queue, fn)
  end
  local _ <close> = lull.defer(function() -- however this function ends, leave no task behind
    for _, task in ipairs(tasks) do
      task:cancel()
    end
    lull.gather_settled(tasks)
  end)

  -- The watchdog. After a consumer's death `join` would wait for ever, so look each second.
  while not lull.within(1, producer.await, producer) do
    for _, task in ipairs(tasks) do
      if task:done() then task:await() end -- raises the error that it died of
    end
  end
end

local function each(consumers, fn, source)
  lull.each(source, fn, { limit = consumers })
end

local function list()
  return { 1, 2, 3, 4, 5, 6 }
end

local function generator()
  return lull.generator(function()
    for page = 1, 6 do
      lull.sleep(0.1) -- a generator may wait for its items
      coroutine.yield(page)
    end
  end)
end

local function show(title, pool, source)
  local start, pages = lull.now(), {}
  pool(3, function(page)
    lull.sleep(0.5) -- stands for a request
    pages[#pages + 1] = page
  end, source)
  table.sort(pages)
  print(("%s: pages %s done at %.1f s"):format(title, table.concat(pages, " "), lull.now() - start))
end

show("request_pc on a list", request_pc, list())
show("request_pc on a generator", request_pc, generator())
show("lull.each on a list", each, list())
show("lull.each on a generator", each, generator())
