-- Runs items through the Redis queue while its workers are killed at random, and Redis is killed
-- and restarted twice. One more item kills each worker that takes it. Exits 1 if an item is lost or
-- was put twice, or if any but that one has failed.
-- Usage: lull redis_chaos.lua [COUNT]
local fs = require "lull.fs"
local lull = require "lull"
local process = require "lull.process"
local redis = require "lull.redis"

local OPTIONS, WORKERS, TIME_LIMIT = { lease = 1, maxsize = 20000 }, 4, 600

local function ignore_warnings(report)
  if report.kind ~= "warning" and report.kind ~= "stall" then io.stderr:write(report.text, "\n") end
end
lull.on_report(ignore_warnings)

if arg[1] == "work" then
  local queue <close> = assert(redis.queue(arg[2], "jobs", OPTIONS))
  io.stdout:setvbuf "no"
  return lull.each(queue, function(item)
    if item == "poison" then os.exit(9) end
    lull.sleep(math.random() / 200)
    io.stdout:write(item .. "\n")
  end)
end

local count = math.tointeger(tonumber(arg[1] or 100000)) or error "COUNT must be a whole number"
local start_server = dofile((arg[0]:gsub("[^/]*$", "redis_server.lua")))
local server <close> = start_server("--appendonly", "yes", "--appendfsync", "always")
local queue <close> = assert(redis.queue(server.url, "jobs", OPTIONS))
local seen, distinct, runs, kills, poisoned, children = {}, 0, 0, 0, 0, {}

local function produce()
  local number = 0
  lull.each(function()
    number = number + 1
    return number <= count and number or number == count + 1 and "poison" or nil
  end, function(item)
    queue:put(item)
  end, { limit = 200 })
  queue:close()
  queue:join()
end

local function keep_a_worker(slot)
  repeat
    local argv = { arg[-1], arg[0], "work", server.url }
    local child <close> = assert(process.spawn(argv, { stdout = "pipe" }))
    children[slot] = child
    for line in child.stdout:lines() do
      runs, distinct, seen[line] = runs + 1, distinct + (seen[line] and 0 or 1), true
    end
    local code = assert(child:wait()).code
    poisoned = poisoned + (code == 9 and 1 or 0)
  until code == 0
end

local function kill_workers()
  while distinct < count do
    lull.sleep(math.random() / 2)
    children[math.random(WORKERS)]:kill "SIGKILL"
    kills = kills + 1
  end
end

local function restart_redis()
  for third = 1, 2 do
    while distinct < count * third / 3 do
      lull.sleep(0.01)
    end
    server:kill()
    lull.sleep(0.5)
    server:start()
  end
end

lull.timeout(TIME_LIMIT, lull.group, function(group)
  for slot = 1, WORKERS do
    group:spawn(keep_a_worker, slot)
  end
  group:spawn({ daemon = true }, kill_workers)
  group:spawn(restart_redis)
  produce()
end)

local added = tonumber(server:cli("XINFO", "STREAM", "jobs"):match "entries%-added\n(%d+)")
local failed = server:cli("XRANGE", "jobs:failed", "-", "+")
local failures = select(2, failed:gsub("\nreason\n", ""))
local text = "%d of %d items done in %.0f s, with %d kills and 2 restarts; %d ran again; %d entries"
  .. " added; %d failed; the poison killed %d workers\n"
fs.stdout:write(
  text:format(distinct, count, lull.now(), kills, runs - distinct, added, failures, poisoned)
)
local is_sound = distinct == count and added == count + 1 and failures == 1
if not (is_sound and failed:find '"poison"') then lull.exit(1) end
