local core = require "spec.support.core"
local lull = require "lull"

local raised, kind_raised = core.raised, core.kind_raised

describe("group #virtual", function()
  it("calls its body in this task, waits for the children, and returns its results", function()
    local this = lull.current()
    local results = table.pack(lull.group(function(group, ...)
      group:spawn(lull.sleep, 2)
      group:spawn({ name = "short" }, lull.sleep, 1)
      return lull.current() == this, ...
    end, "argument", nil))
    assert.same({ true, "argument", n = 3 }, results)
    assert.equal(2, lull.now())
  end)

  it("waits for children that are spawned after the body has returned", function()
    lull.group(function(group)
      group:spawn(function()
        lull.sleep(1)
        group:spawn(lull.sleep, 2)
      end)
    end)
    assert.equal(3, lull.now())
  end)

  it("raises a child's failure once the body and the rest have been unwound", function()
    local boom, sibling = {}, nil
    local err = raised(lull.group, function(group)
      sibling = group:spawn(core.cleans_up_in(2))
      group:spawn(core.fails_after(1, boom))
      core.forever()
    end)
    assert.equal(boom, err)
    assert.same({ "cancelled", 3 }, { sibling:status(), lull.now() })
  end)

  it("raises the body's failure once the children have been unwound", function()
    local err = raised(lull.group, function(group)
      group:spawn(core.cleans_up_in(2))
      core.fails_after(1, "boom")()
    end)
    assert.same({ "boom", 3 }, { err, lull.now() })
  end)

  it("raises a child's failure even if the body catches everything", function()
    local err = raised(lull.group, function(group)
      local child = group:spawn(core.fails_after(1, "boom"))
      pcall(child.await, child)
      return "ignored"
    end)
    assert.equal("boom", err)
  end)

  it("leaves the task uncancelled after a failure", function()
    raised(lull.group, function(group)
      group:spawn(error, "boom")
    end)
    lull.sleep(1)
    assert.equal(1, lull.now())
  end)

  it("returns nothing when its cancel cuts the body short", function()
    local results = table.pack(lull.group(function(group)
      group:spawn(core.cleans_up_in(2))
      group:spawn(function()
        lull.sleep(1)
        group:cancel()
      end)
      core.forever()
    end))
    assert.same({ n = 0 }, results)
    assert.equal(3, lull.now())
  end)

  it("returns the results of a body that ends after cancel, and starts no child", function()
    local result = lull.group(function(group)
      group:spawn(error, "before")
      group:cancel()
      group:spawn(error, "after")
      return "kept"
    end)
    assert.equal("kept", result)
  end)

  it("goes on when one child is cancelled", function()
    local other = lull.group(function(group)
      local child = group:spawn(core.forever)
      lull.sleep(1)
      child:cancel()
      return group:spawn(core.returns_after(1))
    end)
    assert.same({ "done", 2 }, { other:status(), lull.now() })
  end)

  for name, body in pairs { ["is waiting"] = core.forever, ["has returned"] = core.nothing } do
    it("raises an outer cancellation after the children, when the body " .. name, function()
      local kind = kind_raised(lull.timeout, 1, lull.group, function(group)
        group:spawn(core.cleans_up_in(2))
        body()
      end)
      assert.same({ "timeout", 3 }, { kind, lull.now() })
    end)
  end

  it("does not absorb an outer cancellation that comes with its own", function()
    local kind = kind_raised(lull.timeout, 2, function()
      lull.group(function(group)
        group:spawn(core.cleans_up_in(3))
        lull.sleep(1)
        group:cancel()
        core.forever()
      end)
      error "went on"
    end)
    assert.same({ "timeout", 4 }, { kind, lull.now() })
  end)

  it("gives children its own scopes, and not those of the call to spawn", function()
    local note, notes = core.journal()
    local function child(name)
      local _ <close> = lull.defer(function()
        note(name)
      end)
      lull.sleep(10)
    end
    raised(lull.timeout, 5, lull.group, function(group)
      lull.shield(group.spawn, group, child, "shield")
      lull.try(lull.timeout, 1, function()
        group:spawn(child, "timeout")
        core.forever()
      end)
    end)
    assert.equal("shield@5 timeout@5", notes())
  end)

  it("under a shield keeps its children from outer cancellation", function()
    local child = lull.timeout(1, lull.shield, lull.group, function(group)
      return group:spawn(lull.sleep, 5)
    end)
    assert.equal("done", child:status())
  end)

  it("cancels its daemons when the body and the rest are done", function()
    local daemon = lull.group(function(group)
      local daemon = group:spawn({ daemon = true }, core.cleans_up_in(1))
      lull.sleep(1)
      group:spawn(lull.sleep, 1)
      return daemon
    end)
    assert.same({ "cancelled", 3 }, { daemon:status(), lull.now() })
  end)

  it("fails with a daemon", function()
    local err = raised(lull.group, function(group)
      group:spawn({ daemon = true }, core.fails_after(1, "boom"))
      core.forever()
    end)
    assert.equal("boom", err)
  end)

  it("that has ended refuses to spawn, and ignores cancel", function()
    local group = lull.group(function(group)
      return group
    end)
    assert.equal("closed", kind_raised(group.spawn, group, error))
    group:cancel()
    lull.sleep(1)
  end)

  it("cancels a great many children", function()
    local count, unwound = core.scaled(2000), 0
    lull.group(function(group)
      for _ = 1, count do
        group:spawn(function()
          pcall(core.forever)
          unwound = unwound + 1
        end)
      end
      lull.sleep(1)
      group:cancel()
    end)
    assert.equal(count, unwound)
  end)

  it("raises the first of several failures, and prints each other once", function()
    local stdout, stderr = core.script(
      0,
      [[local function fail_late(text)
        pcall(lull.sleep, 9)
        error(text, 0)
      end
      print(pcall(lull.group, function(group)
        group:spawn(fail_late, "in a child")
        group:spawn(function() lull.sleep(1) error("the cause", 0) end)
        fail_late "in the body"
      end))]]
    )
    assert.equal("false\tthe cause\n", stdout)
    for text, times in pairs { ["the cause"] = 0, ["in a child"] = 1, ["in the body"] = 1 } do
      assert.equal(times, core.count(stderr, text), stderr)
    end
  end)
end)
