local core = require "spec.support.core"
local lull = require "lull"

local raised = core.raised

-- Each calls a function, and passes on its error.
local carriers = {
  task = function(fn)
    lull.spawn(fn):await()
  end,
  run = lull.run,
  group = lull.group,
  child = function(fn)
    lull.group(function(group)
      group:spawn(fn)
    end)
  end,
  timeout = function(fn)
    lull.timeout(100, fn)
  end,
  shield = lull.shield,
  try = function(fn)
    error(select(2, lull.try(fn)), 0)
  end,
  generator = function(fn)
    lull.generator(fn)()
  end,
  gather = lull.gather,
  race = lull.race,
  as_completed = function(fn)
    local completions <close> = lull.as_completed(fn)
    completions()
  end,
  each = function(fn)
    lull.each({ 1 }, fn)
  end,
}

describe("an error #virtual", function()
  for name, carry in pairs(carriers) do
    it("comes unchanged through " .. name, function()
      for _, err in ipairs { "text", "", {}, 42, false } do
        assert.equal(err, raised(carry, core.fails_after(1, err)))
      end
      assert.is_nil(raised(carry, core.fails_after(1, nil)))
    end)

    if name ~= "task" then
      it("is raised in place of a timeout that it unwinds out of, through " .. name, function()
        local boom = {}
        local err = raised(lull.timeout, 1, carry, function()
          pcall(lull.sleep, 2)
          error(boom)
        end)
        assert.equal(boom, err)
      end)

      it("outlasts a cancellation of its cleanup, through " .. name, function()
        local boom = {}
        local err = raised(lull.timeout, 1, carry, function()
          local _ <close> = core.on_close(core.returns_after(2))
          local _ <close> = core.on_close(core.returns_after(2))
          error(boom)
        end)
        assert.equal(boom, err)
      end)
    end
  end

  it("fails a task that is cancelled while that error unwinds", function()
    local task = lull.spawn(function()
      local _ <close> = core.on_close(core.forever)
      error("boom", 0)
    end)
    lull.sleep(1)
    task:cancel()
    assert.same({ "boom", "failed" }, { raised(task.await, task), task:status() })
  end)

  it("from cleanup is raised in place of the cancellation", function()
    local err = raised(lull.timeout, 1, function()
      local _ <close> = lull.defer(core.fails_after(1, "cleanup"))
      core.forever()
    end)
    assert.equal("cleanup", err)
  end)

  it("that was caught does not come back with a later cancellation", function()
    local kind = core.kind_raised(lull.timeout, 1, function()
      pcall(error, "caught by pcall")
      lull.try(lull.shield, error, "caught by try")
      coroutine.resume(coroutine.create(error), "caught by resume")
      core.forever()
    end)
    assert.equal("timeout", kind)
  end)
end)

describe("a condition #virtual", function()
  it("is a table with a kind and a message, which works with tostring and ..", function()
    local queue, task = lull.queue(), lull.spawn(core.nothing)
    queue:close()
    task:cancel()
    for kind, err in pairs {
      closed = raised(queue.get, queue),
      cancelled = raised(task.await, task),
      timeout = raised(lull.timeout, 1.5, core.forever),
    } do
      assert.same({ kind, kind }, { err.kind, lull.kind(err) })
      core.contains(err.message, kind)
      assert.equal(err.message, tostring(err))
      assert.equal("<" .. err.message .. 1, "<" .. err .. 1)
      assert.equal(err.message:rep(2), err .. err)
    end
  end)

  it("is the only value that has a kind", function()
    local hostile = setmetatable({}, { __index = error })
    for _, value in ipairs { "timeout", 1, false, print, { kind = "timeout" }, hostile } do
      assert.is_nil(lull.kind(value))
    end
    assert.is_nil(lull.kind(nil))
  end)
end)

describe("what is printed of an error", function()
  for _, call in ipairs {
    "lull.spawn(job):await()",
    "lull.group(function(group) group:spawn(job) end)",
    "lull.timeout(9, lull.shield, lull.gather, job)",
    "lull.race(job)",
    "for _ in lull.as_completed(job) do end",
    "lull.map({ 1 }, job)",
  } do
    it("is the failing task's stack and origin, once, after " .. call, function()
      local _, stderr = core.script(1, [[local function explode() error "boom" end
        local function job() lull.sleep(1) explode() end
        ]] .. call)
      assert.equal(1, core.count(stderr, "script.lua:1: boom"), stderr)
      core.contains(stderr, "in function 'explode'")
      assert.matches("spawned at %S*script.lua:3\n", stderr)
    end)
  end

  for value, text in pairs {
    ["setmetatable({}, { __tostring = function() return 'own words' end })"] = "own words",
    ["setmetatable({}, { __tostring = error })"] = "a table value",
    ["setmetatable({}, { __tostring = function() lull.sleep(1) end })"] = "a table value",
    ["{ message = 'a field' }"] = "a field",
    ["nil"] = "a nil value",
    ["'100%s %n'"] = "100%s %n",
  } do
    it("describes the value " .. value, function()
      local _, stderr = core.script(1, ("lull.spawn(function() error(%s) end)"):format(value))
      core.contains(stderr, text, "script.lua:1")
    end)
  end

  it("includes one that an error in a <close> handler has replaced", function()
    local stdout, stderr = core.script(
      0,
      [[print(lull.try(lull.timeout, 9, function()
        local _ <close> = lull.defer(function() error("from cleanup", 0) end)
        error("the cause", 0)
      end))]]
    )
    assert.equal("false\tfrom cleanup\n", stdout)
    core.contains(stderr, "the cause")
  end)
end)

describe("an uncaught table without a message", function()
  for value, shown in pairs {
    ["{ code = 1, inner = {} }"] = " { code = 1 }",
    ["{ false, 'b' }"] = " { 1 = false, 2 = b }",
    ["{ ('x'):rep(9):byte(1, -1) }"] = ", 8 = 120, ... }",
    ["{}"] = "(error object is a table value)",
  } do
    it("is printed with its plain fields: " .. value, function()
      local _, stderr = core.script(1, "error " .. value)
      assert.equal(shown, stderr:match("^[^\n]*"):sub(-#shown))
    end)
  end
end)
