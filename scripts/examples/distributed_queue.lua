-- A producer and its consumers, as in scripts/scenarios/producer_consumer.lua, on any number of
-- machines. Only the line that makes the queue differs. Start consumers wherever you like, and kill
-- them at will: what one had not finished goes to another.
--
--   lull distributed_queue.lua consume
--   lull distributed_queue.lua produce [COUNT]
--
-- REDIS_URL names the server, so that its password shows in no list of processes. QUEUE names the
-- queue. The producer closes it, so each run needs a new name, or `redis-cli DEL jobs` before it.
local lull = require "lull"
local redis = require "lull.redis"

local roles = {}

function roles.produce(queue, count)
  for number = 1, count do
    queue:put { number = number } -- waits while 100 items are unfinished
  end
  queue:close() -- the consumers end once the queue is drained
  queue:join()
  print(("all %d items are finished"):format(count))
end

function roles.consume(queue)
  lull.each(queue, function(item)
    lull.sleep(math.random() / 10) -- the work
    print("consumed " .. item.number)
  end, { limit = 3 })
end

local role, count = roles[arg[1]], math.tointeger(tonumber(arg[2] or 10))
if not role or not count then
  io.stderr:write "usage: lull distributed_queue.lua consume | produce [COUNT]\n"
  os.exit(2)
end

local url, name = os.getenv "REDIS_URL" or "redis://127.0.0.1", os.getenv "QUEUE" or "jobs"
local queue <close> = assert(redis.queue(url, name, { maxsize = 100 }))
role(queue, count)
