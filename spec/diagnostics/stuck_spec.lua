-- A report takes a second or two of real time, so each spec runs many programs in one process.
local command = require "spec.support.command"
local core = require "spec.support.core"
local live = require "spec.support.live"

-- Each program runs in a task of its name. This gives what is reported until all of `expected` have
-- been, and until two rounds of a fresh stuck task have shown that the search has seen them all.
local function reports_of(programs, expected)
  local source = {
    [[local texts, seen = {}, lull.event()
    lull.on_report(function(report) texts[#texts + 1] = report.text seen:set() end)
    local function await(name)
      while not table.concat(texts):find(" " .. name .. " #", 1, true) do
        seen:clear() seen:wait()
      end
    end
    local function tick(...) while true do lull.sleep(0.05) end end
    lull.spawn(tick)]],
  }
  for name, program in pairs(programs) do
    source[#source + 1] = ("lull.spawn({ name = %q }, function() %s end)"):format(name, program)
  end
  for _, name in ipairs(expected) do
    source[#source + 1] = ("await %q"):format(name)
  end
  source[#source + 1] = [[for round = 1, 2 do
      lull.spawn({ name = "round" .. round }, function() lull.event():wait() end)
      await("round" .. round)
    end
    print(table.concat(texts, "\n"))
    os.exit(0)]]
  local result = command.script(table.concat(source, "\n"), "--slow", "0")
  assert.equal(0, result.code, result.stderr)
  return result.stdout
end

local function times_reported(text, name)
  return select(2, text:gsub("\n +" .. name .. " #%d+[^:\n]*: waiting", ""))
end

local HOLD = "local lock = lull.lock() local _ <close> = lock:acquire() "
local DYING = [[local function die(queue) queue:get() error "bad item" end ]]

local STUCK = {
  lock_cycle = [[A, B = lull.lock(), lull.lock()
    local _ <close> = A:acquire()
    lull.spawn(function() local _ <close> = B:acquire() A:acquire() end)
    lull.sleep(0) B:acquire()]],
  await_cycle = "T = lull.current() lull.spawn(T.await, T):await()",
  group_cycle = HOLD .. [[L = lock
    lull.group(function(g) g:spawn(lock.acquire, lock) g:spawn(tick) end)]],
  gather_cycle = HOLD .. "M = lock lull.gather(tick, lull.spawn(lock.acquire, lock))",
  ended_holder = "E = lull.lock() lull.spawn(function() E:acquire() end):await() E:acquire()",
  dead_join = DYING .. "J = lull.queue() lull.spawn(die, J) J:put(1) J:join()",
  dead_put = DYING .. "P = lull.queue(1) lull.spawn(die, P) while true do P:put(1) end",
  dead_each = [[D = lull.queue(1) lull.spawn(lull.each, D, error) while true do D:put(1) end]],
  dead_successor = DYING .. [[S = lull.queue(1) S:put(1) pcall(lull.gather, function() die(S) end)
    lull.spawn(die, S) while true do S:put(1) end]],
  lost_get = [[local queue = lull.queue() lull.spawn(queue.put, queue, 1)
    for _ in queue:items() do end]],
  lost_future = "lull.future():await()",
  lost_permit = "local gate = lull.semaphore(1) gate:acquire() gate:acquire()",
  lost_select = "lull.select(lull.event(), lull.queue(), math.huge)",
  each_others = [[local a, b = lull.event(), lull.event()
    lull.spawn(function() a:wait() b:set() end) b:wait() a:set()]],
  in_coroutine = "coroutine.wrap(function() lull.event():wait() end)()",
  shielded = "lull.timeout(1000, lull.shield, function() lull.event():wait() end)",
}

local HEALTHY = {
  idle_worker = "local queue = lull.queue() lull.spawn(tick, queue) queue:get()",
  slow_holder = [[local lock = lull.lock()
    lull.spawn(function() lock:acquire() tick() end) lull.sleep(0) lock:acquire()]],
  shutdown = "lull.spawn(lull.sleep, math.huge):await()",
  signalled = [[local stop = lull.event()
    lull.spawn(function() require("lull.signal").wait "SIGUSR2" stop:set() end) stop:wait()]],
  timed = "lull.timeout(1000, lull.gather, function() lull.event():wait() end)",
  timed_select = "lull.select(lull.event(), 1000)",
  raced = "lull.race(tick, function() lull.gather(function() lull.event():wait() end) end)",
  in_global = "G = { [{ lull.event() }] = true } next(G)[1]:wait()",
  in_metatable = "local e = lull.event() lull.spawn(tick, setmetatable({}, { e })) e:wait()",
  in_queue = "local e = lull.event() Q = lull.queue() Q:put(e) e:wait()",
  in_generator = [[local e = lull.event() N = lull.generator(function(...) coroutine.yield() end, e)
    N() e:wait()]],
  in_new_coroutine = "local e = lull.event() O = coroutine.wrap(function() e:set() end) e:wait()",
  in_result = "local e = lull.event() R = lull.spawn(function() return e end) e:wait()",
  in_task_local = "local e = lull.event() lull.task_local():with(e, lull.spawn, tick) e:wait()",
  in_large_table = [[local e = lull.event() Z = {}
    for i = 1, 3000 do Z[i] = {} end Z[2999][1] = e e:wait()]],
  behind_a_waiter = [[local e = lull.event() W = lull.event()
    lull.spawn(function() W:wait() e:set() end) e:wait()]],
  guard_passed_on = [[local lock = lull.lock()
    lull.spawn(tick, lull.spawn(lock.acquire, lock):await()) lock:acquire()]],
  supervised = DYING .. [[local queue = lull.queue(1)
    lull.spawn(function() pcall(lull.gather, function() die(queue) end) tick() end)
    while true do queue:put(1) end]],
  supervised_each = [[local queue = lull.queue(1)
    lull.spawn(function() pcall(lull.each, queue, error) tick() end)
    while true do queue:put(1) end]],
  consumers_in_turn = DYING .. [[local queue = lull.queue(1)
    lull.spawn(function()
      lull.spawn(die, queue) lull.sleep(0.01) lull.spawn(queue.get, queue) tick() end)
    while true do queue:put(1) end]],
  one_consumer_left = DYING .. [[C = lull.queue() lull.spawn(die, C)
    lull.spawn(function() C:get() tick() end) C:put(1) C:put(2) C:join()]],
}

local WAITS = { "run", "event", "event", "event", "select", "await", "await", "lock" }

-- Returns random programs, one for each task, and the names of those that a model finds stuck. A
-- task holds some events and waits for one thing; a few tasks run on.
local function make_programs(seed, count)
  math.randomseed(seed)
  local tasks, programs, stuck = {}, {}, {}
  for number = 1, count do
    local function near()
      return (number + math.random(-3, 3)) % count + 1
    end
    local how = WAITS[math.random(#WAITS)]
    local task = { how = how, holds = { near(), near() }, on = near(), other = near() }
    if task.on == number then task.how = "event" end
    tasks[number] = task
    local wait = ({
      run = "tick()",
      event = "event:wait()",
      select = "lull.select(event, task)",
      await = "task:await()",
      lock = "lock:acquire()",
    })[task.how]
    local uses_event = task.how == "event" or task.how == "select"
    if uses_event then table.insert(task.holds, task.other) end
    programs["t" .. number] = ([[ALL = ALL or setmetatable({}, { __index = function(all, n)
        all[n] = { event = lull.event(), lock = lull.lock() } return all[n] end })
      local guard = ALL[%d].lock:acquire() ALL[%d].task = lull.current() lull.sleep(0)
      local a, b, event = ALL[%d].event, ALL[%d].event, %s and ALL[%d].event
      local task, lock = ALL[%d].task, ALL[%d].lock
      lull.sleep(0) ALL = nil collectgarbage "step" %s]]):format(
      number,
      number,
      task.holds[1],
      task.holds[2],
      uses_event,
      task.other,
      task.on,
      task.on,
      wait
    )
  end
  local reached = {}
  for _ = 1, count do
    for _, task in ipairs(tasks) do
      local by_event = (task.how == "event" or task.how == "select") and reached[task.other]
      local by_task = task.how ~= "event" and tasks[task.on].goes_on
      task.goes_on = task.how == "run" or by_event or by_task
      for _, event in ipairs(task.goes_on and task.holds or {}) do
        reached[event] = true
      end
    end
  end
  for number, task in ipairs(tasks) do
    if not task.goes_on then stuck[#stuck + 1] = "t" .. number end
  end
  return programs, stuck
end

describe("a stuck task beside live ones", function()
  it("is reported once, and a healthy wait never", function()
    local programs, expected = {}, {}
    for name, program in pairs(STUCK) do
      programs[name], expected[#expected + 1] = program, name
    end
    for name, program in pairs(HEALTHY) do
      programs[name] = program
    end
    local text = reports_of(programs, expected)
    for name in pairs(programs) do
      assert.equal(STUCK[name] and 1 or 0, times_reported(text, name), name .. "\n" .. text)
    end
  end)

  for seed = 1, 2 do
    it("is reported exactly if a model says so, in random programs " .. seed, function()
      local programs, stuck = make_programs(seed, 120)
      assert.is_true(#stuck > 10 and #stuck < 110, #stuck)
      local text, reported = reports_of(programs, stuck), {}
      for number = 1, 120 do
        if times_reported(text, "t" .. number) > 0 then reported[#reported + 1] = "t" .. number end
      end
      assert.same(stuck, reported)
    end)
  end

  it("is shown with its wait, its object and the cause, also while the loop is idle", function()
    local child <close> = live.start [[lull.spawn(lull.sleep, math.huge)
      JOBS = lull.queue { name = "jobs" }
      lull.spawn({ name = "consumer" }, function() JOBS:get() error "bad item" end)
      JOBS:put(1)
      JOBS:join()]]
    child:expect "^lull: stuck: 1 task cannot go on"
    child:expect "main #1: waiting for the items of a queue to be done 'jobs' at .*script.lua:5"
    child:expect "^cause: every task that took from the queue has ended; .* consumer #3"
  end)

  it("has the cause of a chain of waits, and a cycle through select", function()
    local child <close> = live.start [[lull.spawn(lull.sleep, math.huge)
      local lock = lull.lock()
      lull.spawn({ name = "holder" }, function() lock:acquire() lull.event():wait() end)
      lull.on_report(function(report)
        io.stderr:write(report.text, "\n")
        lull.on_report(nil)
        lull.spawn(function()
          lull.select(lull.spawn({ name = "other" }, lull.select, lull.current()))
        end)
      end)
      lull.sleep(0)
      lock:acquire()]]
    child:expect "^cause: no task that can still run has a reference to what holder #3 waits for"
    child:expect "^cycle: .* waits for other #"
  end)

  it("ends a strict run, and its report has the place", function()
    local result = command.script(
      [[lull.spawn(function() while true do lull.sleep(0.05) end end)
      local event = lull.event()
      lull.shield(event.wait, event)]],
      "--strict",
      "--slow=0"
    )
    assert.equal(1, result.code)
    assert.matches(
      "an event at .*script.lua:3, for .-; the event was made at .*script.lua:2",
      result.stderr
    )
    core.contains(result.stderr, "cause: no task that can still run has a reference")
  end)

  it("is found with no finalizer run, and the collector left alone", function()
    local child <close> = live.start [[collectgarbage() collectgarbage "stop"
      for _ = 1, 100 do setmetatable({}, { __gc = function() print "finalized" end }) end
      lull.on_report(function(report)
        print(report.kind, report.line, collectgarbage "isrunning") io.flush() end)
      lull.spawn(lull.sleep, math.huge)
      lull.future():await()]]
    child:expect "^stuck\t6\tfalse$"
    assert.is_nil(child.output:find "finalized")
  end)
end)

describe("cleanup that holds up an exit", function()
  it("is reported with its wait", function()
    local child <close> = live.start [[local _ <close> = lull.defer(function()
        lull.sleep(1000)
      end)
      print "ready" io.flush()
      lull.sleep(1000)]]
    child:expect "^ready"
    child:signal "TERM"
    child:expect "^lull: stuck: the program is to exit"
    child:expect "main #1 .*: waiting for a sleep to end at .*script.lua:2"
  end)
end)
