local core = require "spec.support.core"
local lull = require "lull"

local raised, kind_raised = core.raised, core.kind_raised

describe("spawn #virtual", function()
  it("starts the task on a later turn, with its arguments", function()
    local given
    local task = lull.spawn(function(...)
      given = table.pack(...)
    end, 1, nil, "three", nil)
    assert.same({ false, "pending" }, { task:done(), task:status() })
    assert.is_nil(given)
    lull.sleep(0)
    assert.same({ 1, nil, "three", n = 4 }, given)
    assert.same({ true, "done" }, { task:done(), task:status() })
  end)

  it("takes a callable table for a function, and not for options", function()
    local double = setmetatable({}, {
      __call = function(_, number)
        return number * 2
      end,
    })
    assert.equal(6, lull.spawn(double, 3):await())
    assert.equal(8, lull.spawn({ name = "double" }, double, 4):await())
  end)

  it("puts the task outside its spawner's timeout, group and task", function()
    local task
    local spawner = lull.spawn(lull.group, function()
      pcall(lull.timeout, 1, function()
        task = lull.spawn(core.returns_after(5, "survived"))
        core.forever()
      end)
      core.forever()
    end)
    lull.sleep(2)
    spawner:cancel()
    assert.equal("survived", task:await())
  end)

  it("keeps a waiting task that nothing refers to, and lets an ended one go", function()
    local weak = setmetatable({}, { __mode = "v" })
    weak.task = lull.spawn(core.returns_after(1, {}))
    lull.sleep(0)
    collectgarbage()
    assert.equal("pending", weak.task:status())
    lull.sleep(2)
    collectgarbage()
    assert.is_nil(weak.task)
  end)
end)

describe("a daemon #virtual", function()
  it("is cancelled once only daemons remain, and its cleanup is waited for", function()
    local daemon
    lull.run(function()
      daemon = lull.spawn({ daemon = true }, core.cleans_up_in(1))
      lull.spawn(lull.sleep, 5)
    end)
    assert.same({ "cancelled", 6 }, { daemon:status(), lull.now() })
  end)

  it("that is spawned when only daemons remain never runs", function()
    local late
    lull.run(function()
      lull.spawn({ daemon = true }, function()
        local _ <close> = lull.defer(function()
          late = lull.spawn({ daemon = true }, error, "ran")
        end)
        core.forever()
      end)
      lull.sleep(1)
    end)
    assert.equal("cancelled", late:status())
  end)
end)

describe("await #virtual", function()
  it("gives every result, any number of times", function()
    for _, results in ipairs { { n = 0 }, { n = 1 }, { false, n = 1 }, { nil, 2, n = 3 } } do
      local task = lull.spawn(core.returns_after(1, table.unpack(results, 1, results.n)))
      assert.same(results, table.pack(task:await()))
      assert.same(results, table.pack(task:await()))
    end
  end)

  it("wakes its waiters in the order they came", function()
    local note, notes = core.journal()
    local task = lull.spawn(core.returns_after(1, "!"))
    lull.each({ "a", "b", "c" }, function(name)
      note(name .. task:await())
    end)
    assert.equal("a!@1 b!@1 c!@1", notes())
  end)

  it("raises the task's error unchanged, each time", function()
    for _, err in ipairs { "text", {}, 42, false, print } do
      local task = lull.spawn(core.fails_after(1, err))
      assert.equal(err, raised(task.await, task))
      assert.equal(err, raised(task.await, task))
      assert.same({ true, "failed" }, { task:done(), task:status() })
    end
  end)

  it("tells error(nil) from success", function()
    local task = lull.spawn(core.fails_after(1, nil))
    assert.is_nil(raised(task.await, task))
    assert.equal("failed", task:status())
  end)

  it("leaves the task running when the waiter is cancelled", function()
    local task = lull.spawn(core.returns_after(5, "result"))
    assert.equal("timeout", kind_raised(lull.timeout, 1, task.await, task))
    assert.equal("result", task:await())
  end)

  it("raises in a waiter that is cancelled just as the task ends", function()
    local task = lull.spawn(lull.sleep, 1)
    local waiter = lull.spawn(function()
      lull.sleep(0)
      task:await()
    end)
    task:await()
    waiter:cancel()
    assert.equal("cancelled", kind_raised(waiter.await, waiter))
  end)

  it("of a cancelled task raises what for the waiter is an ordinary error", function()
    local task = lull.spawn(core.forever)
    task:cancel()
    local ok, err = lull.try(task.await, task)
    assert.same({ false, "cancelled" }, { ok, lull.kind(err) })
    local waiter = lull.spawn(task.await, task)
    assert.equal("cancelled", kind_raised(waiter.await, waiter))
    assert.equal("failed", waiter:status())
  end)

  it("passes a result down a long chain of tasks without using the stack", function()
    local length, gate = core.scaled(3000), lull.future()
    local last = gate
    for _ = 1, length do
      last = lull.spawn(function(previous)
        return previous:await() + 1
      end, last)
    end
    lull.sleep(1)
    gate:resolve(0)
    assert.equal(length, last:await())
  end)
end)

describe("cancel #virtual", function()
  it("does not wait for the task's cleanup", function()
    local task = lull.spawn(core.cleans_up_in(2))
    lull.sleep(1)
    task:cancel()
    assert.same({ 1, "pending" }, { lull.now(), task:status() })
    assert.equal("cancelled", kind_raised(task.await, task))
    assert.same({ 3, "cancelled", true }, { lull.now(), task:status(), task:done() })
  end)

  it("keeps a task that has not started from ever running", function()
    local task = lull.spawn(error, "ran")
    task:cancel()
    assert.equal("cancelled", kind_raised(task.await, task))
  end)

  it("does nothing to a task that has ended, or the second time", function()
    local done, cleaning = lull.spawn(core.returns_after(0, 7)), lull.spawn(core.cleans_up_in(2))
    for _ = 1, 2 do
      lull.sleep(1)
      done:cancel()
      cleaning:cancel()
    end
    assert.same({ "done", 7 }, { done:status(), done:await() })
    assert.same({ "cancelled", 3 }, { kind_raised(cleaning.await, cleaning), lull.now() })
  end)

  it("of the running task is raised at its next wait", function()
    local note, notes = core.journal()
    local task = lull.spawn(function()
      lull.current():cancel()
      note "before"
      lull.sleep(1)
      note "after"
    end)
    assert.equal("cancelled", kind_raised(task.await, task))
    assert.equal("before@0", notes())
  end)

  it("leaves a task that returns all the same done", function()
    local task = lull.spawn(kind_raised, core.forever)
    lull.sleep(1)
    task:cancel()
    assert.same({ "cancelled", "done" }, { task:await(), task:status() })
  end)
end)

describe("a task #virtual", function()
  local function here()
    local caller = debug.getinfo(2, "Sl")
    return caller.short_src .. ":" .. caller.currentline
  end

  it("is the current one while it runs, also inside a coroutine", function()
    local task = lull.spawn(function()
      return lull.current(), coroutine.wrap(lull.current)()
    end)
    local outer, inner = task:await()
    assert.equal(task, outer)
    assert.equal(task, inner)
    assert.not_equal(task, lull.current())
  end)

  local outside = table.pack(lull.current())
  it("is nil outside a loop", function()
    assert.same({ n = 1 }, outside)
  end)

  it("has the name it was given, or that of where its function was defined", function()
    local place, fn = here(), function() end
    local unnamed, named = lull.spawn(fn), lull.spawn({ name = "жук %s" }, fn)
    assert.same({ place, "жук %s" }, { unnamed:name(), named:name() })
    lull.gather(unnamed, named)
    assert.same({ place, "жук %s" }, { unnamed:name(), named:name() })
    assert.equal("lull.Task: жук %s (done)", tostring(named))
  end)

  it("whose function is in C is named after the line that spawned it", function()
    assert.equal(here(), lull.spawn(lull.sleep, 0):name())
    lull.sleep(1)
  end)

  it("shows the stack at which it waits, and then the one at which it failed", function()
    local place
    local function wait_here()
      place = here() .. tostring(lull.sleep(2) or "")
    end
    local function fail_here()
      error "failed"
    end
    local task = lull.spawn(function()
      coroutine.wrap(function()
        wait_here()
      end)()
      fail_here()
    end)
    assert.equal("stack traceback:", task:traceback())
    lull.sleep(1)
    local waiting = task:traceback()
    raised(task.await, task)
    core.contains(waiting, place .. ": in function 'wait_here'")
    core.contains(task:traceback(), "in function 'fail_here'")
    core.contains(lull.current():traceback(), "tasks_spec.lua")
  end)
end)

describe("a failure that nobody is awaiting", function()
  it("is printed at once with its stack and origin, and fails the run at its end", function()
    local stdout, stderr = core.script(
      1,
      [[local function explode() error "boom" end
      local kept = lull.spawn({ name = "bomb" }, function() explode() end)
      lull.sleep(1)
      io.stderr:write "main goes on\n"
      print(kept:status())]]
    )
    assert.equal("failed\n", stdout)
    core.contains(
      stderr:match "^(.*)main goes on",
      "script.lua:1: boom",
      "in function 'explode'",
      "task 'bomb', spawned at"
    )
    assert.matches("spawned at %S*script.lua:2\n", stderr)
  end)

  it("is kept for a later await, which clears the run", function()
    local stdout, stderr = core.script(
      0,
      [[local task = lull.spawn(error, "boom", 0)
      lull.sleep(1)
      print(pcall(task.await, task))]]
    )
    assert.same({ "false\tboom\n", 1 }, { stdout, core.count(stderr, "boom") })
  end)

  it("is raised by the run even if its handle is collected; of several, the first", function()
    local stdout, stderr = core.script(
      0,
      [[print(pcall(lull.run, function()
        lull.spawn(function() lull.sleep(2) error("later", 0) end)
        lull.spawn(function() lull.sleep(1) error("sooner", 0) end)
        lull.sleep(3)
        collectgarbage()
      end))]]
    )
    assert.equal("false\tsooner\n", stdout)
    core.contains(stderr, "sooner", "later")
  end)

  it("is not lost when its waiter is cancelled at that moment", function()
    local _, stderr = core.script(
      1,
      [[local waiter
      local task = lull.spawn(function()
        lull.sleep(1)
        lull.spawn(waiter.cancel, waiter)
        error "boom"
      end)
      waiter = lull.spawn(task.await, task)]]
    )
    core.contains(stderr, "script.lua:5: boom")
  end)

  it("fails the run from a daemon too", function()
    local _, stderr = core.script(1, [[lull.spawn({ daemon = true }, error, "boom") lull.sleep(1)]])
    core.contains(stderr, "boom")
  end)
end)
