--- What the search for stuck tasks costs beside a large heap: the share of the processor that it
--- takes, and how late it makes a timer. Usage: lull stuck_search.lua [MEGABYTES [SECONDS]]
local lull = require "lull"

local megabytes, seconds = tonumber(arg[1]) or 1024, tonumber(arg[2]) or 30
local TICK = 0.02

--- Small tables in long lists and in chains, which is the hardest kind of heap for a walk.
---@return table
local function make_heap()
  local heap = { list = {} }
  while collectgarbage "count" < megabytes * 1024 do
    for number = 1, 1000 do
      heap.list[#heap.list + 1] = { number, { number } }
      heap.chain = { { number }, heap.chain }
    end
  end
  return heap
end

--- Returns the share of the processor that is used while a timer ticks, and its worst lateness.
---@return number share
---@return number lateness
local function tick()
  local begun, used, worst = lull.now(), os.clock(), 0.0
  while lull.now() < begun + seconds do
    local due = lull.now() + TICK
    lull.sleep(TICK)
    worst = math.max(worst, lull.now() - due)
  end
  return (os.clock() - used) / seconds, worst
end

local heap = make_heap()
collectgarbage()
local idle_share, idle_lateness = tick()
lull.spawn({ daemon = true }, function()
  lull.event():wait()
end)
local share, lateness = tick()
local row = "%-18s %5.2f%% of the processor, timers at most %.1f ms late"
print(("a heap of %d MiB, with %d lists"):format(collectgarbage "count" // 1024, #heap.list))
print(row:format("nothing to find:", 100 * idle_share, 1000 * idle_lateness))
print(row:format("searching:", 100 * share, 1000 * lateness))
