-- The speed of the Redis queue. Exits 1 unless one worker takes 20,000 items a second through
-- lull.each, or half of what redis-benchmark gets from XADD with the same pipelining if that is
-- less; and four workers with 10 ms jobs do 3.5 times as many as one.
-- Usage: lull redis_queue.lua
local lull = require "lull"
local process = require "lull.process"
local redis = require "lull.redis"

local LIMIT = 16 -- the default of lull.each, and so the depth of its pipelining

if arg[1] == "work" then
  local queue <close> = assert(redis.queue(arg[2], arg[3]))
  local seconds = tonumber(arg[4]) or 0
  return lull.each(queue, function()
    if seconds > 0 then lull.sleep(seconds) end
  end)
end

local server <close> = dofile((arg[0]:gsub("[^/]*$", "redis_server.lua")))()

--- Items a second, counted from before the workers' processes start.
local function rate(name, count, workers, seconds)
  local queue <close> = assert(redis.queue(server.url, name))
  local number = 0
  lull.each(function()
    number = number + 1
    return number <= count and { number = number } or nil
  end, function(item)
    queue:put(item)
  end, { limit = 500 })
  queue:close()
  local start = lull.now()
  lull.group(function(group)
    for _ = 1, workers do
      group:spawn(function()
        local argv = { arg[-1], arg[0], "work", server.url, name, seconds }
        assert(process.run(argv, { check = true }))
      end)
    end
  end)
  local took = lull.now() - start
  assert(server:cli("XLEN", name) == "0\n" and server:cli("XLEN", name .. ":failed") == "0\n")
  return count / took
end

local function xadd_rate()
  local line = "redis-benchmark -h 127.0.0.1 -p %d -c 1 -P %d -n 200000 --csv XADD plain '*' item 1"
  local result =
    assert(process.run({ "sh", "-c", line:format(server.port, LIMIT) }, { check = true }))
  return tonumber(result.stdout:match '\n"XADD[^"]*","([%d.]+)"')
end

local fast, xadd = rate("fast", 100000, 1, 0), xadd_rate()
local target = math.min(20000, xadd / 2)
print(("one worker: %.0f items/s (target %.0f); XADD: %.0f/s"):format(fast, target, xadd))

local one, four = rate("one", 4000, 1, 0.01), rate("four", 16000, 4, 0.01)
local text = "10 ms jobs: one worker %.0f items/s, four %.0f: %.2f times (target 3.5)"
print(text:format(one, four, four / one))
if fast < target or four / one < 3.5 then lull.exit(1) end
