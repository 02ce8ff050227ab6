local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"

describe("a task-local variable #virtual", function()
  it("has its default outside any `with`, and the innermost value inside", function()
    local user, other = lull.task_local "nobody", lull.task_local()
    local seen = user:with("ann", function(...)
      local inner = { user:with(nil, user.get, user), user:with(false, user.get, user) }
      return { user:get(), other:with(1, user.get, user), other:get(), inner, ... }
    end, "argument")
    assert.same({ "ann", "ann", nil, { nil, false }, "argument" }, seen)
    assert.equal("nobody", user:get())
  end)

  it("gets its former value back after an error or a cancellation", function()
    local user = lull.task_local "nobody"
    assert.equal("broke", core.raised(user.with, user, "ann", error, "broke", 0))
    assert.equal("timeout", core.kind_raised(lull.timeout, 1, user.with, user, "bob", core.forever))
    assert.equal("nobody", user:get())
  end)

  it("is kept apart between tasks, and passed on to those that they spawn", function()
    local user = lull.task_local()
    local function later()
      lull.sleep(1)
      return lull.gather(function()
        return user:get()
      end)
    end
    local ann, bob = user:with("ann", lull.spawn, later), user:with("bob", lull.spawn, later)
    assert.same({ "ann", "bob" }, { ann:await(), bob:await(), lull.spawn(later):await() })
  end)

  it("comes from the spawning task, not from the owner of the group", function()
    local user = lull.task_local()
    user:with("owner", lull.group, function(group)
      assert.equal("ann", user:with("ann", group.spawn, group, user.get, user):await())
    end)
  end)

  it("does not leak out of a coroutine by a yield", function()
    local user = lull.task_local "nobody"
    local err = core.raised(coroutine.wrap(user.with), user, "ann", coroutine.yield)
    core.contains(err, "attempt to yield across an open lull.task_local")
    assert.equal("nobody", user:get())
  end)

  it("lets go of its value when the task ends", function()
    local user, seen = lull.task_local(), setmetatable({}, { __mode = "v" })
    local task = user:with({}, lull.spawn, function()
      seen[1] = user:get()
    end)
    task:await()
    collectgarbage()
    assert.same({ "done" }, { task:status(), seen[1] })
  end)

  it("reaches a run from the code around it", function()
    local result = command.plain_script [[local user = lull.task_local()
      print(user:with("ann", lull.run, user.get, user), lull.run(user.get, user))]]
    assert.equal("ann\tnil\n", result.stdout)
  end)
end)
