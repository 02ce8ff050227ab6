local core = require "spec.support.core"
local lull = require "lull"

local raised, kind_raised = core.raised, core.kind_raised

describe("an event #virtual", function()
  it("wakes its waiters in arrival order, and stays set until it is cleared", function()
    local event, note, notes = lull.event(), core.journal()
    local waiters = lull.spawn(lull.each, { "a", "b", "c" }, function(name)
      event:wait()
      note(name)
    end)
    lull.sleep(1)
    assert.is_false(event:is_set())
    event:set()
    event:set()
    waiters:await()
    event:wait()
    assert.same({ "a@1 b@1 c@1", true }, { notes(), event:is_set() })
    event:clear()
    assert.is_false(event:is_set())
    assert.equal("timeout", kind_raised(lull.timeout, 1, event.wait, event))
  end)

  it("that is cleared does not undo a wake-up", function()
    local event = lull.event()
    local waiter = lull.spawn(event.wait, event)
    lull.sleep(1)
    event:set()
    event:clear()
    assert.equal(0, select("#", waiter:await()))
  end)

  it("raises in a waiter that is woken and then cancelled", function()
    local event = lull.event()
    local waiter = lull.spawn(event.wait, event)
    lull.sleep(1)
    event:set()
    waiter:cancel()
    assert.equal("cancelled", kind_raised(waiter.await, waiter))
  end)
end)

describe("a future #virtual", function()
  it("gives its values to every waiter, early or late", function()
    for _, values in ipairs { { n = 0 }, { false, n = 1 }, { nil, "b", n = 3 } } do
      local future = lull.future()
      local early = lull.spawn(future.await, future)
      lull.sleep(1)
      assert.is_false(future:done())
      assert.is_true(future:resolve(table.unpack(values, 1, values.n)))
      assert.is_true(future:done())
      assert.same(values, table.pack(early:await()))
      assert.same(values, table.pack(future:await()))
    end
  end)

  it("raises its error, unchanged, in every waiter", function()
    for _, err in ipairs { "text", {}, false } do
      local future = lull.future()
      local early = lull.spawn(raised, future.await, future)
      lull.sleep(1)
      assert.same({ true, true }, { future:reject(err), future:done() })
      assert.equal(err, early:await())
      assert.equal(err, raised(future.await, future))
    end
  end)

  it("is settled once, and says so to later callers", function()
    local resolved, rejected = lull.future(), lull.future()
    resolved:resolve "first"
    rejected:reject "first"
    for _, future in ipairs { resolved, rejected } do
      assert.same({ false, false }, { future:resolve "later", future:reject "later" })
    end
    assert.same({ "first", "first" }, { resolved:await(), raised(rejected.await, rejected) })
  end)

  it("keeps its values when a waiter is cancelled", function()
    local future = lull.future()
    local waiter = lull.spawn(future.await, future)
    lull.sleep(1)
    future:resolve "kept"
    waiter:cancel()
    assert.same({ "cancelled", "kept" }, { kind_raised(waiter.await, waiter), future:await() })
  end)

  it("can be settled by a callback that cannot wait", function()
    local future = lull.future()
    lull.spawn(string.gsub, "word", "%a+", function(word)
      future:resolve(word)
    end)
    assert.equal("word", future:await())
  end)

  it("prints a rejection that nobody awaits, and no other", function()
    local _, stderr = core.script(
      0,
      [[local seen = lull.future()
      seen:reject "seen"
      pcall(seen.await, seen)
      lull.future():reject "overlooked"]]
    )
    core.contains(stderr, "overlooked", "script.lua:4")
    assert.equal(0, core.count(stderr, "seen"))
  end)
end)
