local live = require "spec.support.live"
local lull = require "lull"
local run = require "spec.support.report"

local function names()
  local list = {}
  for index, task in ipairs(lull.tasks()) do
    list[index] = task:name()
  end
  return list
end

-- The lines of the dump that `source` prints.
local function dump(source)
  local result = run(source .. " print(lull.dump()) os.exit(0)")
  assert.equal(0, result.code, result.stderr)
  local lines = {}
  for line in result.stdout:gmatch "[^\n]+" do
    lines[#lines + 1] = line
  end
  return lines
end

describe("lull.tasks #virtual", function()
  it("gives the very tasks that are live, in a new list", function()
    local sleeper = lull.spawn(lull.sleep, 2)
    lull.spawn(lull.sleep, 1):await()
    local tasks = lull.tasks()
    assert.equal(sleeper, table.remove(tasks))
    assert.equal(lull.current(), table.remove(tasks))
    assert.equal(lull.stats().tasks, #lull.tasks())
    sleeper:await()
    assert.equal(#tasks + 1, #lull.tasks())
  end)

  it("puts each task before those of its groups", function()
    local before = #lull.tasks()
    local parent = lull.spawn({ name = "parent" }, lull.group, function(group)
      group:spawn({ name = "first" }, lull.sleep, 2)
      group:spawn({ name = "second" }, lull.sleep, 2)
    end)
    lull.spawn({ name = "uncle", daemon = true }, lull.sleep, 2)
    lull.sleep(1)
    assert.same({ "parent", "first", "second", "uncle" }, { table.unpack(names(), before + 1) })
    parent:await()
  end)
end)

describe("outside a loop", function()
  local tasks, text = lull.tasks(), lull.dump()

  it("there are no tasks", function()
    assert.same({ {}, "0 tasks" }, { tasks, text })
  end)
end)

describe("lull.dump", function()
  it("says what each task waits for, where and for how long", function()
    assert.same(
      {
        "8 tasks",
        "  main #1: running at app.lua:11",
        "  server #2: waiting for the tasks of its group at app.lua:3, for 3.00 s",
        "    reader #4: waiting for an item from a queue at app.lua:4, for 3.00 s",
        "    app.lua:5 #5: waiting for a sleep to end at app.lua:5, for 1.00 s, with 59.00 s to go",
        "  idle #3 [daemon]: waiting for its cancellation (spawned at app.lua:7), for 3.00 s",
        "  watcher #6: waiting for a task to end at app.lua:9, for 0 s, namely server #2",
        "  eager #7: ready at app.lua:10",
        "  new #8: not started (spawned at app.lua:11)",
      },
      dump [[local queue = lull.queue()
        local server = lull.spawn({ name = "server" }, function()
          lull.group(function(group)
            group:spawn({ name = "reader" }, function() queue:get() end)
            group:spawn(function() lull.sleep(2) lull.sleep(60) end)
          end) end)
        lull.spawn({ name = "idle", daemon = true }, lull.sleep, math.huge)
        lull.sleep(3)
        lull.spawn({ name = "watcher" }, function() server:await() end)
        lull.spawn({ name = "eager" }, function() lull.sleep(0) end) lull.sleep(0)
        lull.spawn({ name = "new" }, print)]]
    )
  end)

  for source, ending in pairs {
    ["lull.timeout(9, lull.timeout, 5, lull.sleep, 7)"] = "for 1.00 s, with a timeout in 4.00 s",
    ["lull.timeout(5, lull.timeout, 9, lull.sleep, 7)"] = "for 1.00 s, with a timeout in 4.00 s",
    ["lull.timeout(5, lull.sleep, 3)"] = "for 1.00 s, with 2.00 s to go",
    ["lull.timeout(5, lull.shield, lull.sleep, 7)"] = "for 1.00 s, with 6.00 s to go",
    ["lull.sleep(0.25)"] = "for 1.00 s, 750 ms overdue",
  } do
    it("gives the deadline that will end " .. source, function()
      local lines = dump("lull.spawn(function() " .. source .. [[ end)
        lull.sleep(0) lull.blocking_sleep(1)]])
      assert.equal(ending, lines[3]:match "for %d.*")
    end)
  end

  it("gives the line inside the user's coroutine", function()
    local lines = dump [[lull.spawn(function() coroutine.wrap(function()
      lull.event():wait()
    end)() end) lull.sleep(1)]]
    assert.equal("  app.lua:1 #2: waiting for an event at app.lua:2, for 1.00 s", lines[3])
  end)

  it("marks a task that a shield keeps from its cancellation", function()
    local lines = dump [[local task = lull.spawn({ name = "slow" }, lull.shield, lull.sleep, 9)
      lull.sleep(1) task:cancel()]]
    assert.matches("^  slow #2 %[cancelled, but shielded%]: waiting", lines[3])
  end)

  it("shows a cycle among some tasks while the others go on", function()
    local lines = dump [[local one, other
      one = lull.spawn({ name = "one" }, function() other:await() end)
      other = lull.spawn({ name = "other" }, function() one:await() end)
      lull.sleep(1)]]
    assert.equal("cycle: one #2 waits for other #3, which waits for one #2", lines[#lines])
  end)

  it("lists a failure until it is awaited", function()
    local source = [[local task = lull.spawn({ name = "bad" }, error, "oh") lull.sleep(1) ]]
    assert.same({ "failed, and not awaited:", "  bad #2: oh" }, { table.unpack(dump(source), 3) })
    assert.equal(2, #dump(source .. "pcall(task.await, task)"))
  end)

  it("keeps any name to one short line of text", function()
    local lines = dump [[lull.spawn({ name = "a\nb\27[2J\255я" }, print)
      lull.spawn({ name = ("x"):rep(100000) }, print)]]
    assert.equal("  a b?[2J\u{FFFD}я #2", lines[3]:match "^[^:]*")
    assert.equal("  " .. ("x"):rep(97) .. "... #3", lines[4]:match "^[^:]*")
  end)

  it("gives ten alike tasks a line each, and eleven one line", function()
    local source = [[for i = 1, %d do
      lull.spawn({ name = "job " .. i }, function() lull.sleep(60) end) lull.sleep(1) end]]
    assert.equal(12, #dump(source:format(10)))
    assert.same({
      "  11 tasks (job 1 #2, job 2 #3, job 3 #4 and others): "
        .. "waiting for a sleep to end at app.lua:2, for 1.00 s to 11.00 s",
    }, { table.unpack(dump(source:format(11)), 3) })
  end)

  it("counts the tasks under alike tasks together", function()
    local lines = dump [[for _ = 1, 50 do lull.spawn(lull.gather,
      function() lull.sleep(5) end,
      function() lull.event():wait() end) end lull.sleep(1)]]
    assert.equal(5, #lines)
    assert.matches("^  50 tasks .*: waiting for its jobs", lines[3])
    assert.matches("^    50 tasks .*: waiting for a sleep to end at app.lua:2", lines[4])
    assert.matches("^    50 tasks .*: waiting for an event at app.lua:3", lines[5])
  end)

  it("stays short for a tree of any depth", function()
    local lines = dump [[local function nest(depth)
      if depth == 0 then lull.sleep(9) else lull.gather(function() nest(depth - 1) end) end
    end
    lull.spawn(nest, 5000) lull.sleep(1)]]
    assert.equal("5002 tasks", lines[1])
    assert.equal(16, #lines)
    assert.matches("^ +4988 tasks .* %[at any depth%]: waiting for its jobs", lines[15])
  end)

  it("leaves the collector as it was", function()
    local lines = dump [[lull.dump() print(collectgarbage "isrunning")
      collectgarbage "stop" lull.dump() print(collectgarbage "isrunning")]]
    assert.same({ "true", "false" }, { lines[1], lines[2] })
  end)
end)

describe("SIGUSR1", function()
  it("prints the dump on stderr, and the tasks go on", function()
    local result = run [[local queue = lull.queue()
      local reader = lull.spawn({ name = "reader" }, function() return queue:get() end)
      lull.sleep(2) io.popen("kill -USR1 $PPID"):close() lull.sleep(0)
      queue:put "tea" print(reader:await())]]
    assert.same({ 0, "tea\n" }, { result.code, result.stdout })
    assert.matches(
      "^lull: 2 tasks\n  main #1: %a+ at app.lua:3\n"
        .. "  reader #2: waiting for an item from a queue at app.lua:2, for 2.00 s\n$",
      result.stderr
    )
  end)

  it("gives the line at which a task spins", function()
    local child <close> = live.start("io.stderr:write 'up\\n'\n" .. live.spin)
    child:expect "^up"
    child:signal "USR1"
    assert.equal("2", child:expect "^  main #1: running at .*script%.lua:(%d+)$")
  end)
end)
