local core = require "spec.support.core"
local lull = require "lull"

local raised, kind_raised = core.raised, core.kind_raised

describe("timeout #virtual", function()
  it("returns the results of its function, which runs in this task", function()
    assert.equal(lull.current(), lull.timeout(1, lull.current))
    assert.same({ nil, 2, n = 3 }, table.pack(lull.timeout(2, core.returns_after(1, nil, 2, nil))))
    assert.equal("b", lull.timeout(1, select, 2, "a", "b"))
  end)

  it("leaves no timer behind, after results or an error", function()
    lull.timeout(2, lull.sleep, 1)
    assert.equal("boom", raised(lull.timeout, 2, error, "boom"))
    assert.equal(0, lull.stats().timers)
    lull.sleep(5)
  end)

  it("is a cancellation inside and a timeout outside, after the cleanup", function()
    local inside
    local outside = kind_raised(lull.timeout, 1, function()
      local _ <close> = core.on_close(function(err)
        inside = lull.kind(err)
      end)
      core.cleans_up_in(2)()
    end)
    assert.same({ "cancelled", "timeout", 3 }, { inside, outside, lull.now() })
  end)

  it("lets the results stand if the function returns all the same", function()
    assert.equal("cancelled", lull.timeout(1, kind_raised, core.forever))
    lull.sleep(1)
  end)

  it("never interrupts code between waits", function()
    local result = lull.timeout(0.01, function()
      lull.blocking_sleep(0.02)
      return "finished"
    end)
    assert.equal("finished", result)
  end)

  it("wins over a sleep of the same length", function()
    assert.equal("timeout", kind_raised(lull.timeout, 1, lull.sleep, 1))
  end)

  for _, seconds in ipairs { 0, -1 } do
    it(("of %d runs the function to its first wait"):format(seconds), function()
      local queue = lull.queue()
      local kind = kind_raised(lull.timeout, seconds, function()
        queue:try_put "ran"
        queue:get()
      end)
      assert.same({ "timeout", "ran", 0 }, { kind, queue:try_get(), lull.now() })
      assert.equal(1, lull.timeout(seconds, math.abs, -1))
    end)
  end

  it("of nil or math.huge has no limit", function()
    assert.equal("a", lull.timeout(nil, core.returns_after(1e9, "a")))
    assert.equal("b", lull.timeout(math.huge, core.returns_after(1e9, "b")))
  end)

  it("inside another is an ordinary error to it", function()
    assert.equal("timeout", lull.timeout(5, kind_raised, lull.timeout, 1, core.forever))
    assert.equal(1, lull.now())
  end)

  it("does not absorb the cancellation of an outer one, even at the same deadline", function()
    for _, inner in ipairs { 1, 5 } do
      local seen
      local kind = kind_raised(lull.timeout, 1, function()
        seen = kind_raised(lull.timeout, inner, core.forever)
        lull.sleep(0)
      end)
      assert.same({ "cancelled", "timeout" }, { seen, kind })
    end
    assert.equal(2, lull.now())
  end)

  it("yields to an outer one that expires during the cleanup", function()
    assert.equal("cancelled", lull.timeout(2, kind_raised, lull.timeout, 1, core.cleans_up_in(3)))
  end)
end)

describe("a cancellation #virtual", function()
  it("sticks: each later wait gives a turn and raises it again", function()
    local turns, seen = 0, {}
    local task = lull.spawn(function()
      for index = 1, 3 do
        seen[index] = kind_raised(lull.sleep, 10) .. turns
      end
      lull.sleep(10)
    end)
    lull.sleep(1)
    task:cancel()
    while not task:done() do
      turns = turns + 1
      lull.sleep(0)
    end
    assert.same({ "cancelled1", "cancelled2", "cancelled3" }, seen)
    assert.same({ "cancelled", 1 }, { task:status(), lull.now() })
  end)

  it("is absorbed by its own scope after being caught and rethrown", function()
    local function rethrow()
      error(raised(core.forever))
    end
    assert.equal("timeout", kind_raised(lull.timeout, 1, rethrow))
    lull.group(function(group)
      group:cancel()
      lull.timeout(5, lull.shield, error, raised(core.forever))
    end)
    local task = lull.spawn(rethrow)
    lull.sleep(1)
    task:cancel()
    raised(task.await, task)
    assert.equal("cancelled", task:status())
  end)

  it("of a scope that has ended is an ordinary error to every other", function()
    local stale = lull.timeout(0, raised, core.forever)
    assert.equal(stale, raised(lull.timeout, 0, error, stale))
    assert.same({ false, stale }, { lull.try(error, stale) })
    local err = raised(lull.group, function(group)
      group:cancel()
      error(stale)
    end)
    assert.equal(stale, err)
  end)

  it("is the outermost scope's, in whichever order they were cancelled", function()
    for _, order in ipairs { { 1, 2, 3 }, { 3, 2, 1 }, { 2, 3, 1 } } do
      local groups, went_on = {}, {}
      local function nest(group)
        groups[#groups + 1] = group
        if #groups < 3 then
          lull.group(nest)
          went_on[#went_on + 1] = group
        end
        for _, level in ipairs(order) do
          groups[level]:cancel()
        end
        lull.sleep(1)
      end
      lull.group(nest)
      assert.same({ {}, 0 }, { went_on, lull.now() })
    end
  end)

  it("runs <close> handlers from the inside out, whose unshielded waits raise", function()
    local note, notes = core.journal()
    raised(lull.timeout, 1, function()
      local _ <close> = core.on_close(function()
        lull.shield(lull.sleep, 2)
        note "shielded"
      end)
      local _ <close> = core.on_close(function()
        note(kind_raised(lull.sleep, 9))
      end)
      core.forever()
    end)
    assert.equal("cancelled@1 shielded@3", notes())
  end)
end)

describe("shield #virtual", function()
  it("holds a cancellation back until the first wait after it", function()
    local note, notes = core.journal()
    local kind = kind_raised(lull.timeout, 1, function()
      note(lull.shield(core.returns_after(3, "result")))
      lull.sleep(1)
      note "too late"
    end)
    assert.same({ "timeout", "result@3" }, { kind, notes() })
  end)

  it("passes arguments, results and errors", function()
    assert.same({ nil, "c", n = 2 }, table.pack(lull.shield(select, 2, "a", nil, "c")))
    assert.equal("boom", raised(lull.shield, core.fails_after(1, "boom")))
  end)

  it("lets timeouts and groups work inside, in a scope that is cancelled", function()
    local kind = lull.timeout(0, lull.shield, function()
      lull.group(function(group)
        group:spawn(core.forever)
        lull.sleep(1)
        group:cancel()
      end)
      return kind_raised(lull.timeout, 2, core.forever)
    end)
    assert.same({ "timeout", 3 }, { kind, lull.now() })
  end)
end)

describe("defer #virtual", function()
  local exits = {
    ["its end"] = core.nothing,
    ["an error"] = error,
    ["a cancellation"] = core.forever,
  }
  for name, leave in pairs(exits) do
    it("runs, shielded and last in first out, when a block is left by " .. name, function()
      local note, notes = core.journal()
      local ok = pcall(lull.timeout, 0, function()
        local _ <close> = lull.defer(function()
          note "outer"
        end)
        local _ <close> = lull.defer(function()
          lull.sleep(1)
          note "inner"
        end)
        leave()
      end)
      assert.same({ leave == core.nothing, "inner@1 outer@1" }, { ok, notes() })
    end)
  end

  local calls = 0
  do
    local deferred <close> = lull.defer(function()
      calls = calls + 1
    end)
    local _ <close> = deferred
  end
  it("works outside a task, and runs once", function()
    assert.equal(1, calls)
  end)
end)

describe("try #virtual", function()
  it("is pcall for results and ordinary errors", function()
    local boom = {}
    assert.same({ true, nil, 2, n = 3 }, table.pack(lull.try(core.returns_after(1, nil, 2))))
    assert.equal(boom, select(2, lull.try(core.fails_after(1, boom))))
    assert.same({ false, n = 2 }, table.pack(lull.try(error)))
    assert.same({ pcall(42) }, { lull.try(42) })
  end)

  it("catches inner timeouts and lets the outer through, so a retry loop ends", function()
    local attempts = 0
    local kind = kind_raised(lull.timeout, 7, function()
      repeat
        attempts = attempts + 1
      until lull.try(lull.timeout, 2, core.forever)
    end)
    assert.same({ "timeout", 4, 7 }, { kind, attempts, lull.now() })
  end)

  it("lets the cancellation of its task through", function()
    local task = lull.spawn(lull.try, lull.try, core.forever)
    lull.sleep(1)
    task:cancel()
    assert.equal("cancelled", kind_raised(task.await, task))
  end)

  it("catches a real error in a cancelled scope", function()
    assert.same({ false, "boom" }, { lull.timeout(0, lull.try, error, "boom") })
  end)
end)

describe("swallowing a cancellation", function()
  local source = [[lull.timeout(0, function()
    for _ = 1, %d do
      pcall(lull.sleep, 1)
    end
  end)]]

  it("over 100 times draws one warning, which names the line and lull.try", function()
    local _, stderr = core.script(0, source:format(350))
    core.contains(stderr, "script.lua:3", "lull.try")
    assert.equal(1, core.count(stderr, "warning"))
  end)

  it("is not what many groups do when it passes through them", function()
    local _, stderr = core.script(
      0,
      [[local function deeper(depth)
        lull.sleep(depth > 0 and 0 or math.huge)
        lull.group(function() deeper(depth - 1) end)
      end
      lull.try(lull.timeout, 1, deeper, 150)]]
    )
    assert.equal("", stderr)
  end)

  it("99 times draws none, however many scopes do it", function()
    local _, stderr = core.script(0, source:format(99):rep(3, "\n"))
    assert.equal("", stderr)
  end)
end)
