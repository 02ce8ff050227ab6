local run = require "spec.support.report"

-- The lines of the deadlock report of `source`, between its heading and the run's last word.
local function deadlock(source)
  local result = run(source)
  assert.equal(1, result.code, result.stderr)
  local body = result.stderr:match(
    "lull: deadlock: every task is waiting, and nothing can wake any of them\n"
      .. "(.*)lull: the run ended in a deadlock\n$"
  )
  local lines = {}
  for line in assert(body, result.stderr):gmatch "[^\n]+" do
    lines[#lines + 1] = line
  end
  return lines
end

local LOCK, QUEUE = "; the lock was made at app.lua:1", "; the queue was made at app.lua:1"

describe("the deadlock report", function()
  it("calls an object by its name, as one line of text", function()
    for make, wait in pairs {
      ["queue { name = 'a\\nb' }"] = "get",
      ["event { name = 'a\\nb' }"] = "wait",
      ["future { name = 'a\\nb' }"] = "await",
      ["lock { name = 'a\\nb' }"] = "acquire",
      ["semaphore(1, { name = 'a\\nb' })"] = "acquire",
    } do
      local source = "local it = lull.%s lull.spawn(it.%s, it) lull.sleep(0) it:%s()"
      assert.matches(" 'a b' at app.lua:1, for", deadlock(source:format(make, wait, wait))[1])
    end
  end)

  it("shows the tree, who holds each lock, and the cycle", function()
    assert.same(
      {
        "  main #1: waiting for the tasks of its group at app.lua:7, for 1.00 s",
        "    rent #2: waiting for a lock at app.lua:5, for 0 s, held by refund #3" .. LOCK,
        "    refund #3: waiting for a lock at app.lua:5, for 0 s, held by rent #2" .. LOCK,
        "cycle: rent #2 waits for refund #3, which waits for rent #2",
      },
      deadlock [[local ann, bob = lull.lock(), lull.lock()
        local function transfer(from, to)
          local _ <close> = from:acquire()
          lull.sleep(1)
          local _ <close> = to:acquire()
        end
        lull.group(function(group)
          group:spawn({ name = "rent" }, transfer, ann, bob)
          group:spawn({ name = "refund" }, transfer, bob, ann)
        end)]]
    )
  end)

  it("reminds a task in join of task_done", function()
    local lines = deadlock "local queue = lull.queue() queue:put(1) queue:get() queue:join()"
    assert.matches("^help: `join` returns once `task_done`", lines[#lines])
  end)

  for name, call in pairs {
    group = "lull.group(function(group) group:spawn(idle) group:spawn(take) end)",
    gather = "lull.gather(idle, take)",
  } do
    it("finds the cycle of a " .. name .. " whose task wants its caller's lock", function()
      local lines = deadlock([[local lock = lull.lock()
        local function idle() lull.event():wait() end
        local function take() lock:acquire() end
        local _ <close> = lock:acquire() ]] .. call)
      assert.equal("cycle: main #1 waits for app.lua:3 #3, which waits for main #1", lines[#lines])
    end)
  end

  it("sees no cycle where the holder waits for something else than its group", function()
    local lines = deadlock [[local lock = lull.lock()
      local _ <close> = lock:acquire()
      lull.group(function(group) group:spawn(lock.acquire, lock) lull.event():wait() end)]]
    assert.equal(2, #lines)
  end)

  it("shortens a long cycle", function()
    local lines = deadlock [[local ring = {}
      for i = 1, 20000 do
        ring[i] = lull.spawn({ name = "n" }, function() ring[i % #ring + 1]:await() end)
      end]]
    assert.equal(2, #lines)
    assert.matches("^cycle: n #2 waits for n #3, ", lines[2])
    assert.matches("n #6, which waits for a chain of 19995 more, which waits for n #2$", lines[2])
  end)

  for name, spawning in pairs {
    ["careless"] = 'lull.spawn({ name = "careless" }, take)',
    ["app.lua:2"] = "lull.spawn(take)",
    ["app.lua:3"] = "lull.spawn(lock.acquire, lock)",
  } do
    it("names a holder that has ended, after " .. spawning, function()
      local lines = deadlock([[local lock = lull.lock()
        local function take() lock:acquire() end
        ]] .. spawning .. " take = nil lull.sleep(1) collectgarbage() lock:acquire()")
      assert.equal(name .. " #2 (which has ended)" .. LOCK, lines[1]:match "held by (.*)")
      assert.matches("^help: .*<close>", lines[2])
    end)
  end

  it("shows a failed task that nobody awaited", function()
    assert.same(
      {
        "  main #1: waiting for an item from a queue at app.lua:3, for 0 s" .. QUEUE,
        "failed, and not awaited (which may be the cause):",
        "  producer #2: app.lua:2: no data",
      },
      deadlock [[local queue = lull.queue()
        lull.spawn({ name = "producer" }, function() error "no data" end)
        queue:get()]]
    )
  end)

  it("shows ten such failures, whatever their values, and counts the rest", function()
    local lines = deadlock [[lull.spawn(error, setmetatable({}, { __tostring = error }))
      for _ = 2, 25 do lull.spawn(error, "two\nlines") end
      lull.event():wait()]]
    assert.equal(13, #lines)
    assert.matches("^  app.lua:1 #2: .*table", lines[3])
    assert.same({ "  app.lua:2 #11: two lines", "  and 15 more" }, { lines[12], lines[13] })
  end)

  it("counts 100,000 alike tasks on one line, and keeps the odd one apart", function()
    assert.same(
      {
        "  100000 tasks (app.lua:2 #2, #3, #4 and others): "
          .. "waiting for an item from a queue at app.lua:2, for 0 s"
          .. QUEUE,
        "  app.lua:3 #50002: waiting for an event at app.lua:3, for 0 s"
          .. "; the event was made at app.lua:3",
      },
      deadlock [[local queue = lull.queue()
        local function common() queue:get() end
        local function odd() lull.event():wait() end
        for i = 1, 100001 do lull.spawn(i == 50001 and odd or common) end]]
    )
  end)
end)
