-- What a report adds to an error, and a catcher does not see.
local core = require "spec.support.core"
local lull = require "lull"

describe("an uncaught timeout names the wait", function()
  it("with the name of its object", function()
    for _, call in ipairs { "queue.put, queue, 2", "queue.join, queue" } do
      local source = 'local queue = lull.queue { name = "jobs", maxsize = 1 } queue:put(1) '
      local _, stderr = core.script(1, source .. "lull.timeout(5, " .. call .. ")")
      assert.matches("it was waiting for [%a ]+ 'jobs' at ", stderr)
    end
  end)

  for name, call in pairs {
    ["of its body"] = "lull.timeout(5, ask)",
    ["in a coroutine"] = "lull.timeout(5, coroutine.wrap(ask))",
    ["of a job"] = "lull.timeout(5, lull.gather, ask, ask)",
    ["of a child"] = "lull.timeout(5, lull.group, function(group) group:spawn(ask) end)",
    ["under a later deadline"] = "lull.timeout(5, lull.timeout, 9, ask)",
    ["in another task"] = "lull.spawn(lull.timeout, 5, ask):await()",
    ["when it is raised anew"] = "error(select(2, pcall(lull.timeout, 5, ask)))",
    ["in cleanup"] = [[lull.timeout(1, function()
      local _ <close> = lull.defer(function() lull.timeout(5, ask) end) lull.sleep(2) end)]],
  } do
    it(name, function()
      local _, stderr = core.script(1, [[local function ask() lull.sleep(1)
        lull.queue():get() end
        ]] .. call)
      assert.matches("waiting for an item from a queue at %S*script.lua:2\n", stderr)
    end)
  end

  it("and leaves the value alone #virtual", function()
    local err = core.raised(lull.timeout, 1, core.forever)
    assert.same({ kind = "timeout", message = "timeout after 1 s" }, err)
  end)
end)

describe("a failure in each or map", function()
  for item, text in pairs {
    ['"plum"'] = 'at item 3: "plum"\n',
    ["4.5"] = "at item 3: 4.5\n",
    ["{}"] = "at item 3\n",
    ['"two\\nlines"'] = 'at item 3: "two lines"\n',
    ['"http://ann:secret@host/"'] = "at item 3\n",
  } do
    it("names the item " .. item, function()
      for _, name in ipairs { "each", "map" } do
        local source = "lull.%s({ true, true, %s }, function(item) assert(item == true) end)"
        core.contains(select(2, core.script(1, source:format(name, item))), text)
      end
    end)
  end

  it("names the item at each level, but not for a failure of the source", function()
    local _, stderr =
      core.script(1, [[lull.each({ "outer" }, function() lull.each({ "inner" }, error) end)]])
    core.contains(stderr, 'at item 1: "inner"\n  at item 1: "outer"')
    _, stderr = core.script(1, "lull.each(error, print)")
    assert.not_matches("at item", stderr)
  end)
end)

describe("the value of an error", function()
  it("may be NaN", function()
    assert.same(
      { "false\n", "" },
      { core.script(0, "print((pcall(lull.gather, function() error(0 / 0) end)))") }
    )
  end)

  it("stays the same in its task when coroutine.wrap adds a position #virtual", function()
    local task = lull.spawn(error, "boom", 0)
    core.raised(function()
      coroutine.wrap(task.await)(task)
    end)
    assert.equal("boom", core.raised(task.await, task))
  end)
end)

describe("a call in place of a function gets a hint:", function()
  for call, hint in pairs {
    ["lull.spawn(f())"] = "spawn(f, x), not spawn(f(x))",
    ["lull.spawn((function() return { status = 200 } end)())"] = "spawn(f, x), not spawn(f(x))",
    ["lull.group(function(group) group:spawn(f()) end)"] = "spawn(f, x), not spawn(f(x))",
    ["lull.timeout(1, f())"] = "timeout(seconds, f, x), not timeout(seconds, f(x))",
    ["lull.gather(f(), f())"] = "function() return f(x) end, not f(x)",
    ["lull.race { f() }"] = "function() return f(x) end, not f(x)",
    ["lull.each({}, f())"] = "function() return f(x) end, not f(x)",
    ["lull.defer(f())"] = "function() return f(x) end, not f(x)",
  } do
    it(call, function()
      core.contains(core.raised(load("local lull, f = ... " .. call), lull, os.time), hint)
    end)
  end
end)
