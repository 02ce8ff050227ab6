-- Whether cost grows in step with the number of tasks, and whether waits that time out leave memory
-- behind. Each measurement has its own process; a round takes the CPU time of both sizes in turn,
-- and the round with the median ratio is shown. Exits 1 if a target is missed.
-- Usage: lull scripts/bench/scale.lua [ROUNDS]
local lull = require "lull"
local process = require "lull.process"

--- For ten times the work. Quadratic cost would give 100.
local MOST_RATIO = 13

--- For 900,000 waits, where a leak of the smallest allocation would give about 14,000 KiB.
local MOST_GROWTH_KIB = 1024

---@class bench.Case
---@field name string
---@field size integer the smaller size; the larger is ten times that
---@field measure fun(size: integer): number

---@param fn function
---@param ... any
---@return number seconds
local function cpu_time_of(fn, ...)
  local start = os.clock()
  fn(...)
  return os.clock() - start
end

---@param count integer
---@return number seconds from the cancellation until the group has ended
local function cancel_group(count)
  local start
  lull.group(function(group)
    for _ = 1, count do
      group:spawn(lull.sleep, math.huge)
    end
    lull.sleep(0)
    start = os.clock()
    group:cancel()
  end)
  return os.clock() - start
end

---@param count integer
---@return number seconds
local function wait_on_lock(count)
  local lock, served = lull.lock(), 0
  local function take_turn()
    local _ <close> = lock:acquire()
    served = served + 1
  end
  local seconds = cpu_time_of(lull.group, function(group)
    local _ <close> = lock:acquire()
    for _ = 1, count do
      group:spawn(take_turn)
    end
    lull.sleep(0)
    assert(served == 0)
  end)
  assert(served == count)
  return seconds
end

---@param count integer
---@return number seconds
local function gather_jobs(count)
  local jobs = {}
  for index = 1, count do
    jobs[index] = function()
      lull.sleep(0)
      return index
    end
  end
  return cpu_time_of(function()
    assert(lull.gather(jobs)[count] == count)
  end)
end

--- All are asleep at once, and wake in another order than they were spawned in.
---@param count integer
---@return number seconds
local function sleep_tasks(count)
  return cpu_time_of(lull.group, function(group)
    for index = 1, count do
      group:spawn(lull.sleep, 1 + index * 7919 % 1000 / 1000)
    end
    lull.sleep(0)
    assert(lull.stats().timers == count)
  end)
end

--- Counts what C has allocated too.
---@return number KiB
local function resident_memory()
  collectgarbage()
  local status <close> = assert(io.open "/proc/self/status")
  return assert(tonumber(status:read("a"):match "VmRSS:%s*(%d+)"))
end

--- Measures how much memory grows between `count` timed-out waits and ten times as many.
---@param wait fun(first: lull.Queue, second: lull.Queue): any
---@return fun(count: integer): number
local function growth_of(wait)
  return function(count)
    local first, second, before = lull.queue(), lull.queue(), 0.0
    for done = 1, 10 * count do
      local _, err = lull.try(lull.timeout, 1, wait, first, second)
      assert(lull.kind(err) == "timeout")
      if done == count then before = resident_memory() end
    end
    return resident_memory() - before
  end
end

---@type bench.Case[]
local TIMED = {
  { name = "cancel a group", size = 10000, measure = cancel_group },
  { name = "wait on one lock", size = 10000, measure = wait_on_lock },
  { name = "gather", size = 10000, measure = gather_jobs },
  { name = "sleep", size = 100000, measure = sleep_tasks },
}

---@type bench.Case[]
local FLAT = {
  { name = "timed-out get", size = 100000, measure = growth_of(lull.queue().get) },
  { name = "timed-out select", size = 100000, measure = growth_of(lull.select) },
}

---@param name string
---@return bench.Case
local function find_case(name)
  for _, cases in ipairs { TIMED, FLAT } do
    for _, case in ipairs(cases) do
      if case.name == name then return case end
    end
  end
  error(("no case '%s'"):format(name), 0)
end

--- The command that runs this script is the first of the words before it.
---@return string
local function find_command()
  local first = 0
  while arg[first - 1] do
    first = first - 1
  end
  return arg[first]
end

---@param case bench.Case
---@param size integer
---@return number
local function measure_apart(case, size)
  local words = { find_command(), "--virtual-time", "--slow", "0", arg[0] }
  table.move({ "--measure", case.name, tostring(size) }, 1, 3, #words + 1, words)
  local result = assert(process.run(words))
  local figure = result.code == 0 and tonumber(result.stdout)
  return figure
    or error(("'%s' ended with %d: %s"):format(case.name, result.code, result.stderr), 0)
end

---@param is_met boolean
---@param format string
---@param ... any
---@return boolean is_met
local function print_row(is_met, format, ...)
  print(format:format(...) .. (is_met and "" or "  MISSED"))
  return is_met
end

--- Sizes are paired because a shared machine's speed drifts: the best of several short runs
--- catches a fast spell that no long run fits into.
---@param case bench.Case
---@param rounds integer
---@return boolean is_met
local function compare_times(case, rounds)
  local times = {} ---@type number[][]
  for round = 1, rounds do
    times[round] = { measure_apart(case, case.size), measure_apart(case, 10 * case.size) }
  end
  table.sort(times, function(left, right)
    return left[2] / left[1] < right[2] / right[1]
  end)
  local small, large = table.unpack(times[rounds // 2 + 1])
  local row = "%-17s %7d: %7.1f ms  %8d: %7.1f ms  ratio %4.1f (at most %d)"
  local ratio = large / small
  local figures = { case.size, small * 1e3, 10 * case.size, large * 1e3, ratio, MOST_RATIO }
  return print_row(ratio <= MOST_RATIO, row, case.name, table.unpack(figures))
end

---@param case bench.Case
---@return boolean is_met
local function compare_memory(case)
  local growth = measure_apart(case, case.size)
  local row = "%-17s from %d to %d waits, memory grew by %.0f KiB (at most %d)"
  local figures = { case.size, 10 * case.size, growth, MOST_GROWTH_KIB }
  return print_row(growth <= MOST_GROWTH_KIB, row, case.name, table.unpack(figures))
end

if arg[1] == "--measure" then
  print(find_case(arg[2]).measure(assert(math.tointeger(arg[3]))))
  return
end

local rounds = math.tointeger(arg[1] or 9)
if not rounds or rounds < 1 then error("ROUNDS must be a positive integer", 0) end

local is_met = true
for _, case in ipairs(TIMED) do
  is_met = compare_times(case, rounds) and is_met
end
for _, case in ipairs(FLAT) do
  is_met = compare_memory(case) and is_met
end
if not is_met then lull.exit(1) end
