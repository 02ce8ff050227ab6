local core = require "spec.support.core"
local lull = require "lull"

local raised, kind_raised = core.raised, core.kind_raised
local returns_after, fails_after = core.returns_after, core.fails_after

local function cancelled_task()
  local task = lull.spawn(core.nothing)
  task:cancel()
  return task
end

local function drain(...)
  local completions <close> = lull.as_completed(...)
  local values = {}
  for index, value in completions do
    values[index] = value
  end
  return values
end

describe("gather #virtual", function()
  it("gives the first result of each job, in argument order", function()
    local task = lull.spawn(returns_after(1, false))
    local results = table.pack(lull.gather(returns_after(3, "a", "more"), task, returns_after(2)))
    assert.same({ "a", false, n = 3 }, results)
    assert.equal(3, lull.now())
  end)

  it("gives a list for a list, which it leaves as it was", function()
    local jobs = { returns_after(1), returns_after(1, "b") }
    assert.same({ nil, "b", n = 2 }, lull.gather(jobs))
    assert.same({ "function", "function" }, { type(jobs[1]), type(jobs[2]) })
  end)

  it("of no jobs gives nothing", function()
    assert.equal(0, select("#", lull.gather()))
    assert.same({ n = 0 }, lull.gather {})
  end)

  it("takes a task twice, one that has ended, and a callable table", function()
    local task, ended = lull.spawn(returns_after(2, "t")), lull.spawn(string.lower, "E")
    lull.sleep(1)
    assert.same({ "t", "e", "t" }, { lull.gather(task, ended, task) })
    assert.equal("c", lull.gather(setmetatable({}, { __call = returns_after(1, "c") })))
  end)

  it("raises the first failure, once it has cancelled the others and they have ended", function()
    local task = lull.spawn(core.cleans_up_in(3))
    local err = raised(lull.gather, core.cleans_up_in(2), task, fails_after(1, "boom"))
    assert.same({ "boom", "cancelled", 4 }, { err, task:status(), lull.now() })
  end)

  it("raises an ordinary error when a job is cancelled from outside", function()
    local ok, err = lull.try(lull.gather, core.forever, cancelled_task())
    assert.same({ false, "cancelled" }, { ok, lull.kind(err) })
  end)

  it("only watches a task that a job awaits", function()
    local task = lull.spawn(returns_after(5, "kept"))
    raised(lull.gather, fails_after(1, "boom"), function()
      task:await()
    end)
    assert.equal("kept", task:await())
  end)

  it("takes a great many jobs", function()
    local jobs = {}
    for index = 1, core.scaled(2000) do
      jobs[index] = returns_after(index % 7, index)
    end
    local results = lull.gather(jobs)
    for index = 1, #jobs do
      if results[index] ~= index then error("a wrong result at " .. index) end
    end
    assert.equal(#jobs, results.n)
  end)
end)

describe("gather_settled #virtual", function()
  it("gives how each job ended, and cancels none", function()
    local settled = lull.gather_settled(
      returns_after(2, "value", "dropped"),
      fails_after(1, "boom"),
      lull.spawn(fails_after(1, false)),
      returns_after(3)
    )
    assert.same({
      { ok = true, value = "value" },
      { ok = false, error = "boom" },
      { ok = false, error = false },
      { ok = true },
      n = 4,
    }, settled)
  end)

  it("always gives a list", function()
    assert.same({ n = 0 }, lull.gather_settled())
    assert.same({ { ok = true }, n = 1 }, lull.gather_settled(core.nothing))
    assert.same({ { ok = true }, n = 1 }, lull.gather_settled { core.nothing })
  end)

  it("gives the cancellation of a job as its error", function()
    assert.equal("cancelled", lull.kind(lull.gather_settled(cancelled_task())[1].error))
  end)
end)

describe("race #virtual", function()
  it("gives the index and every result of the first, once the others have ended", function()
    local results = table.pack(lull.race(core.cleans_up_in(2), returns_after(1, "a", nil)))
    assert.same({ { 2, "a", n = 3 }, 3 }, { results, lull.now() })
  end)

  it("raises the error of the first", function()
    assert.equal("boom", raised(lull.race, { returns_after(2), fails_after(1, "boom") }))
    assert.equal(1, lull.now())
  end)

  it("gives a tie to the job that ended first, and drops the other's result", function()
    assert.same({ 1, "a" }, { lull.race(returns_after(1, "a"), returns_after(1, "b")) })
    assert.same({ 2, "b" }, {
      lull.race(function()
        return pcall(core.forever)
      end, returns_after(1, "b")),
    })
  end)

  it("starts no job when a task has already won", function()
    local winner = lull.spawn(string.lower, "W")
    winner:await()
    local note, notes = core.journal()
    assert.same({ 2, "w" }, { lull.race(note, winner) })
    assert.equal("", notes())
  end)
end)

describe("as_completed #virtual", function()
  it("gives each job's index and first result as it ends", function()
    local note, notes = core.journal()
    local jobs = { returns_after(3, "a"), lull.spawn(returns_after(1)), returns_after(2, "c", 0) }
    for index, value, extra in lull.as_completed(jobs) do
      note(("%d:%s:%s"):format(index, value, extra))
    end
    assert.equal("2:nil:nil@1 3:c:nil@2 1:a:nil@3", notes())
    assert.same({}, drain())
  end)

  it("keeps their order for a slow reader", function()
    local completions = lull.as_completed(returns_after(2), returns_after(1))
    lull.sleep(5)
    assert.same({ 2, 1 }, { completions(), (completions()) })
    assert.is_nil(completions())
  end)

  it("raises a job's error, and can go on after it", function()
    local completions = lull.as_completed(returns_after(2, "a"), fails_after(1, "boom"))
    assert.equal("boom", raised(completions))
    assert.same({ 1, "a" }, { completions() })
  end)

  it("cancels the rest when it is closed, and waits for them", function()
    local completions = lull.as_completed(returns_after(1), core.cleans_up_in(2))
    completions()
    completions:close()
    completions:close()
    assert.equal(3, lull.now())
    assert.is_nil(completions())
  end)

  it("cancels them even where close cannot wait", function()
    local task = lull.spawn(core.forever)
    local completions = lull.as_completed(task)
    local err = raised(string.gsub, "x", ".", function()
      completions:close()
    end)
    core.contains(err, "'close' cannot wait")
    assert.equal("cancelled", kind_raised(task.await, task))
  end)

  it("that is left open lets the rest go on as spawned tasks", function()
    lull.run(function()
      lull.as_completed(returns_after(1), returns_after(5))()
      collectgarbage()
    end)
    assert.equal(5, lull.now())
  end)

  it("loses no result to a timeout of one call", function()
    local completions <close> = lull.as_completed(returns_after(2, "a"))
    assert.equal("timeout", kind_raised(lull.timeout, 1, completions))
    assert.same({ 1, "a" }, { completions() })
  end)

  it("gives each job to one of several readers", function()
    local completions <close> = lull.as_completed(returns_after(1), returns_after(2))
    assert.same({ 1, 2, n = 3 }, lull.gather { completions, completions, completions })
  end)

  it("ends for a reader that is waiting when another task closes it", function()
    local completions = lull.as_completed(core.cleans_up_in(1), core.cleans_up_in(2))
    local reader = lull.spawn(completions)
    lull.sleep(1)
    completions:close()
    assert.same({ 3 }, { lull.now(), reader:await() })
  end)

  it("ends for a reader that begins to wait while it is being closed", function()
    local completions = lull.as_completed(core.cleans_up_in(2))
    lull.sleep(1)
    local closer = lull.spawn(completions.close, completions)
    lull.sleep(1)
    assert.is_nil(completions())
    closer:await()
  end)
end)

local combinators = {
  gather = lull.gather,
  gather_settled = lull.gather_settled,
  race = lull.race,
  as_completed = drain,
}

for name, combine in pairs(combinators) do
  describe(name .. ", when it is cancelled, #virtual", function()
    it("cancels its jobs and waits for them", function()
      local task = lull.spawn(core.cleans_up_in(3))
      assert.equal("timeout", kind_raised(lull.timeout, 1, combine, core.cleans_up_in(2), task))
      assert.same({ "cancelled", 4 }, { task:status(), lull.now() })
    end)

    it("before it is called still cancels the tasks it is given", function()
      local task = lull.spawn(core.cleans_up_in(1))
      lull.sleep(1)
      assert.equal("timeout", kind_raised(lull.timeout, 0, combine, task, core.forever))
      assert.same({ "cancelled", 2 }, { task:status(), lull.now() })
    end)

    it("raises the real error of a job in place of the cancellation", function()
      local err = raised(lull.timeout, 1, combine, core.forever, function()
        local _ <close> = lull.defer(fails_after(1, "cleanup"))
        core.forever()
      end)
      assert.equal("cleanup", err)
    end)
  end)
end

describe("a job's error that is not raised or returned", function()
  local jobs = [[
    local function first_of(...) local all <close> = lull.as_completed(...) return all() end
    local function winner() lull.sleep(1) return "won" end
    local function failing() lull.sleep(1) error("raised", 0) end
    local function loser() pcall(lull.sleep, 9) error("left over", 0) end ]]
  for call, stdout in pairs {
    ["pcall(lull.gather, loser, failing)"] = "false\traised\n",
    ["pcall(lull.gather, lull.spawn(loser), lull.spawn(failing))"] = "false\traised\n",
    ["lull.race(loser, winner)"] = "2\twon\n",
    ["lull.race(lull.spawn(loser), winner)"] = "2\twon\n",
    ["first_of(loser, winner)"] = "2\twon\n",
  } do
    it("is printed once, and counts as awaited: " .. call, function()
      local printed, stderr = core.script(0, jobs .. "print(" .. call .. ")")
      assert.equal(stdout, printed)
      assert.same({ 1, 0 }, { core.count(stderr, "left over"), core.count(stderr, "lull: raised") })
    end)
  end

  it("fails the run if as_completed is left open", function()
    local _, stderr = core.script(1, jobs .. "lull.as_completed(winner, failing)()")
    core.contains(stderr, "raised")
  end)
end)
