local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"
local skip = require "spec.support.skip"

local raised = core.raised

local heavy = skip.under("collector", "filling a stack would take minutes")

local function assert_sound()
  local start = lull.now()
  assert.equal("timeout", core.kind_raised(lull.timeout, 1, lull.gather, core.forever))
  assert.same({ start + 1, 0, 1 }, { lull.now(), lull.stats().timers, lull.stats().tasks })
end

describe("a stack overflow #virtual", function()
  local function recurse()
    return 1 + recurse()
  end

  heavy("in Lua fails that task alone, after cleanup that waits", function()
    local task = lull.spawn(function()
      local _ <close> = lull.defer(core.returns_after(1))
      recurse()
    end)
    core.contains(raised(task.await, task), "stack overflow")
    assert.equal(1, lull.now())
    assert_sound()
  end)

  heavy("in Lua exits 1 with a short report", function()
    local _, stderr = core.script(
      1,
      [[local function recurse() return 1 + recurse() end
      lull.gather(recurse)]]
    )
    core.contains(stderr, "script.lua:1: stack overflow", "skipping")
    assert.is_true(core.count(stderr, "\n") < 50, stderr)
  end)

  local nests = {
    timeout = function(fn)
      lull.timeout(100, fn)
    end,
    shield = lull.shield,
    try = function(fn)
      error(select(2, lull.try(fn)), 0)
    end,
    group = function(fn)
      lull.group(function(group)
        group:spawn(lull.sleep, 100)
        fn()
      end)
    end,
    wrap = function(fn)
      coroutine.wrap(fn)()
    end,
    generator = function(fn)
      lull.generator(fn)()
    end,
    gsub = function(fn)
      string.gsub("x", ".", fn)
    end,
    each = function(fn)
      lull.each(fn, core.nothing)
    end,
  }
  for name, nest in pairs(nests) do
    it("in C, by nesting " .. name .. ", is an error that leaves the loop sound", function()
      local function deeper()
        nest(deeper)
      end
      core.contains(raised(lull.gather, deeper), "stack overflow")
      assert_sound()
    end)
  end
end)

describe("deep nesting #virtual", function()
  it("of scopes that wait at each level is cancelled from the outside", function()
    local unwound = 0
    local function deeper(depth)
      local _ <close> = lull.defer(function()
        unwound = unwound + 1
      end)
      lull.sleep(depth > 0 and 0 or math.huge)
      lull.timeout(100, lull.group, function()
        deeper(depth - 1)
      end)
    end
    assert.equal("timeout", core.kind_raised(lull.timeout, 1, deeper, core.scaled(2000)))
    assert.equal(core.scaled(2000) + 1, unwound)
  end)

  for name, bottom in pairs { timeout = core.forever, boom = core.fails_after(0.5, "boom") } do
    it("of tasks passes a " .. name .. " through every level", function()
      local function deeper(depth)
        if depth == 0 then return bottom() end
        lull.gather(function()
          deeper(depth - 1)
        end)
      end
      assert.equal(name, core.kind_raised(lull.timeout, 1, deeper, core.scaled(5000)))
      assert_sound()
    end)
  end

  it("of coroutines lets the innermost wait", function()
    local function deeper(depth)
      if depth == 0 then return core.returns_after(1, "bottom")() end
      return coroutine.wrap(deeper)(depth - 1)
    end
    assert.same({ "bottom", 1 }, { deeper(150), lull.now() })
  end)

  heavy("of scopes that wait at each level is refused at a limit", function()
    local function deeper()
      lull.sleep(0)
      lull.timeout(1000, deeper)
    end
    core.contains(raised(deeper), "more than 10000 nested scopes")
    assert_sound()
  end)

  it("of combinators is cancelled without using the C stack", function()
    local source = [[
      local task = lull.spawn(lull.sleep, math.huge)
      for _ = 1, %d do task = lull.spawn(lull.gather, task) end
      print(lull.kind(select(2, lull.try(lull.timeout, 1, lull.gather, task))))]]
    local result = command.shell(
      ("ulimit -s 256 && exec %s --virtual-time -l lull -"):format(command.quote(command.lull)),
      source:format(core.scaled(5000))
    )
    assert.same({ 0, "timeout\n" }, { result.code, result.stdout })
  end)
end)

describe("a great many values #virtual", function()
  it("pass through tasks, scopes, coroutines and futures", function()
    local count = core.scaled(100000)
    local function relay(...)
      lull.sleep(1)
      local future = lull.future()
      future:resolve(lull.generator(coroutine.yield, ...)())
      return lull.timeout(1, lull.shield, coroutine.wrap(future.await), future)
    end
    local task = lull.spawn(lull.run, relay, table.unpack({}, 1, count))
    assert.equal(count + 1, select("#", lull.race(task)))
  end)

  heavy("that do not fit on the waiter's stack are an error", function()
    local task = lull.spawn(table.unpack, {}, 1, 600000)
    core.contains(
      raised(function(...)
        task:await()
        return ...
      end, table.unpack({}, 1, 450000)),
      "stack overflow"
    )
    assert_sound()
  end)
end)

describe("running out of memory", function()
  -- A sanitizer reserves more address space than any limit allows, and the collector is too slow.
  local limited = skip.under("sanitizer collector", "the memory cannot be filled")

  local function run_limited(program, source)
    local line = ("ulimit -v 50000 && exec %s -"):format(command.quote(program))
    return command.shell(line, 'local lull = require "lull" ' .. source)
  end

  local hogs = {
    ["one string"] = "local text = 'x' while true do text = text .. text end",
    ["small tables"] = "local list while true do list = { list } end",
    ["a queue"] = "local queue = lull.queue() while true do queue:put {} end",
    ["a priority queue"] = "local q = lull.queue { order = 'priority' } while true do q:put(1) end",
    ["tasks"] = "lull.group(function(g) while true do g:spawn(lull.sleep, 9) end end)",
    ["waiting tasks"] = [[lull.group(function(g)
      while true do g:spawn(lull.timeout, 9, lull.sleep, 9) lull.sleep(0) end
    end)]],
    ["nested tasks"] = "local function deeper() return lull.gather(deeper) + 1 end deeper()",
    ["a pool"] = "lull.each(os.time, function() lull.sleep(9) end, { limit = math.huge })",
  }
  for name, hog in pairs(hogs) do
    for _, program in ipairs { command.lull, "lua5.4" } do
      limited(("for %s fails the task, under %s"):format(name, program:match "[^/]*$"), function()
        local result = run_limited(
          program,
          ([[lull.run(function()
            local task = lull.spawn(function() %s end)
            local _, err = pcall(task.await, task)
            collectgarbage()
            print(err, lull.gather(function() lull.sleep(0.001) return "sound" end))
          end)]]):format(hog)
        )
        assert.same({ 0, "not enough memory\tsound\n" }, { result.code, result.stdout })
      end)
    end
  end

  limited("for good ends the program with a message", function()
    local result = run_limited(
      command.lull,
      [[lull.spawn(lull.timeout, 99, lull.sleep, 99)
      lull.gather(function() while true do hoard = { hoard } end end)]]
    )
    assert.equal(1, result.code, result.stderr)
    core.contains(result.stderr, "not enough memory")
  end)
end)
