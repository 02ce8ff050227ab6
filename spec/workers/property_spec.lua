-- Jobs and futures under random cancellation. A seed fixes the plan, but not the threads' timing.
local command = require "spec.support.command"
local workers = require "spec.support.workers"

local SEEDS = os.getenv "LULL_LONG_TESTS" == "1" and 200 or os.getenv "LULL_EAGER_GC" and 1 or 4
local JOBS = 30

-- Shared by both programs. `disturb` calls a function in a way that may give up on it.
local PRELUDE = [[
  local seed, JOBS = %d, %d
  math.randomseed(seed)
  local heard, reported = {}, {}
  lull.on_report(function(report)
    local id = assert(type(report.error) == "table" and report.error.id, report.text)
    reported[id] = (reported[id] or 0) + 1
  end)
  local function disturb(fn)
    local way, delay = math.random(4), math.random() ^ 3 * LONGEST
    if way == 1 then return fn() end
    if way == 2 then return lull.try(lull.timeout, delay, fn) end
    if way == 3 then return lull.race(fn, function() lull.sleep(delay) end) end
    local task = lull.spawn(fn)
    lull.sleep(delay)
    task:cancel()
    lull.try(task.await, task)
  end
  local function hear(id, ok, value)
    assert(value.id == id, "the answer of another job")
    assert(ok == (id %% 2 == 0), "a result for an error, or the reverse")
    heard[id] = (heard[id] or 0) + 1
  end
  local function protected(fn, ...)
    local ok, value = pcall(fn, ...)
    if lull.kind(value) then error(value) end
    return ok, value
  end
]]

-- A job that fails logs that from its cleanup, when its error is certain.
local JOB_PROGRAM = [[
  local pool, path = lull.KIND_pool { size = math.random(3) }, arg[0] .. ".log"
  local function log(line)
    local file = assert(io.open(path, "a"))
    file:write(line .. "\n")
    file:close()
  end
  local function job(id, seconds)
    log("began " .. id)
    lull.blocking_sleep(seconds)
    if id % 2 == 0 then return { id = id } end
    local _ <close> = setmetatable({}, { __close = function() log("raised " .. id) end })
    error { id = id }
  end
  pool:run(log, "ready 0")
  local gave_up = {}
  lull.group(function(group)
    for id = 1, JOBS do
      local seconds = math.random() * 0.002
      group:spawn(disturb, function()
        local _ <close> = lull.defer(function() gave_up[id] = not heard[id] end)
        gave_up[id] = false
        hear(id, protected(pool.run, pool, job, id, seconds))
      end)
      if math.random(3) == 1 then lull.sleep(math.random() * 0.004) end
    end
  end)
  local logged = { ready = {}, began = {}, raised = {} }
  for line in io.lines(path) do
    local what, id = line:match "(%a+) (%d+)"
    id = tonumber(id)
    assert(not logged[what][id], "a job ran twice")
    logged[what][id] = true
  end
  for id = 1, JOBS do
    -- A process can be killed between raising and replying.
    if logged.raised[id] and "KIND" == "thread" then
      require("spec.support.workers").poll(function() return heard[id] or reported[id] end)
    end
    assert((heard[id] or 0) + (reported[id] or 0) <= 1, "an outcome came twice")
    assert(heard[id] or gave_up[id] ~= false, "a job neither arrived nor was cancelled")
    assert(not reported[id] or id % 2 == 1, "a job that did not fail was reported")
  end
  local threads = lull.stats().threads
  assert(threads.busy + threads.queued == 0, "a place was not given back")
  assert(pool:run(math.abs, -1) == 1)
]]

-- Every future is settled once, and has a waiter that may give up before, at or after that.
local FUTURE_PROGRAM = [[
  local futures = {}
  lull.group(function(group)
    for id = 1, JOBS do
      local future = lull.future()
      futures[id] = future
      group:spawn(function()
        lull.sleep(math.random(0, 4) / 4 * LONGEST)
        future[id % 2 == 0 and "resolve" or "reject"](future, { id = id })
      end)
      group:spawn(disturb, function() hear(id, protected(future.await, future)) end)
    end
  end)
  for id = 1, JOBS do
    if id % 2 == 0 and not heard[id] then hear(id, true, futures[id]:await()) end
  end
  futures = nil
  for _ = 1, 3 do
    collectgarbage()
    lull.sleep(10)
  end
  for id = 1, JOBS do
    assert((heard[id] or 0) + (reported[id] or 0) == 1, ("future %d: heard %s, reported %s"):format(
      id, heard[id], reported[id]))
  end
]]

local function holds(program, longest, seed, ...)
  local source = "local LONGEST = " .. longest .. PRELUDE:format(seed, JOBS) .. program
  local result = command.script(source .. " print 'held'", "--slow", 0, "--seed", seed, ...)
  assert.same({ code = 0, stdout = "held\n", stderr = "" }, result, "seed " .. seed)
end

describe("under random cancellation", function()
  for _, kind in ipairs(workers.kinds) do
    it("a job in a " .. kind.name .. " runs at most once, and its error is not lost", function()
      for seed = 1, SEEDS do
        holds(JOB_PROGRAM:gsub("KIND", kind.name), 0.03, seed)
      end
    end)
  end

  it("a future's outcome arrives once, or its rejection is reported", function()
    for seed = 1, 3 * SEEDS do
      holds(FUTURE_PROGRAM, 1, seed, "--virtual-time")
    end
  end)
end)
