-- What debuggers, profilers, coverage tools and strict modes do to a program.
local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"

local raised = core.raised

-- Touches every kind of wait and scope.
local function workload()
  local queue, lock = lull.queue(1), lull.lock()
  local numbers = lull.generator(function()
    for number = 1, 4 do
      lull.sleep(1)
      coroutine.yield(number)
    end
  end)
  local _, squares = lull.gather(function()
    local _ <close> = queue
    for number in numbers do
      queue:put(number)
    end
  end, function()
    return lull.map(queue, function(number)
      local _ <close> = lock:acquire()
      lull.try(lull.timeout, 1, coroutine.wrap(core.cleans_up_in(1)))
      lull.try(lull.race, core.fails_after(1, "boom"), core.forever)
      pcall(coroutine.yield)
      return number * number
    end)
  end)
  return table.concat(squares, " ")
end

local function inspect(thread)
  for level = 0, math.maxinteger do
    local frame = debug.getinfo(thread, level, "Slnftu")
    if not frame then return debug.traceback(thread) end
    for index = 1, math.maxinteger do
      local name, value = debug.getlocal(thread, level, index)
      if not name then break end
      tostring(value)
    end
    for index = 1, frame.nups do
      tostring(select(2, debug.getupvalue(frame.func, index)))
    end
  end
end

describe("a debug hook #virtual", function()
  it("that is set in a task stays there across waits, and does not reach later tasks", function()
    local lines = 0
    lull
      .spawn(function()
        debug.sethook(function()
          lines = lines + 1
        end, "l")
        lull.sleep(1)
        lull.sleep(1)
      end)
      :await()
    assert.equal(3, lines)
    assert.is_nil(lull.spawn(debug.gethook):await())
  end)

  it("cannot wait", function()
    local task = lull.spawn(function()
      debug.sethook(function()
        debug.sethook()
        lull.sleep(1)
      end, "l")
      lull.sleep(5)
    end)
    core.contains(raised(task.await, task), "'sleep' cannot wait in a debug hook")
  end)

  it("that raises, as a limit on instructions does, fails its task", function()
    local task = lull.spawn(lull.timeout, 9, function()
      local _ <close> = lull.defer(core.returns_after(1))
      debug.sethook(function()
        debug.sethook()
        error("too long", 0)
      end, "", 1000)
      repeat
      until false
    end)
    assert.same({ "too long", 1 }, { raised(task.await, task), lull.now() })
  end)

  it("may look at every frame of every task, at every call and return", function()
    local threads, looks = setmetatable({}, { __mode = "k" }), 0
    local function look()
      looks = looks + 1
      threads[coroutine.running()] = true
      if looks % (os.getenv "LULL_EAGER_GC" and 200 or 3) ~= 0 then return end
      for thread in pairs(threads) do
        inspect(thread)
      end
      lull.dump()
    end
    local task = lull.spawn(function()
      debug.sethook(look, "cr")
      return workload()
    end)
    assert.equal("1 4 9 16", task:await())
    assert.is_true(looks > 10, looks)
  end)
end)

describe("debug.traceback #virtual", function()
  it("as a message handler shows the stack that another task's error came from", function()
    local function explode()
      error "boom"
    end
    local _, text = xpcall(lull.gather, debug.traceback, function()
      explode()
    end)
    core.contains(text, "boom", "in function 'explode'")
  end)

  it("as a message handler lets a cancellation be rethrown", function()
    local kind = core.kind_raised(lull.timeout, 1, function()
      error(select(2, xpcall(core.forever, debug.traceback)))
    end)
    assert.equal("timeout", kind)
  end)
end)

describe("a tool that walks the whole state #virtual", function()
  it("may read every value that it reaches from the registry", function()
    local task, seen = lull.spawn(workload), {}
    local function visit(value)
      if value == nil or value ~= value or seen[value] then return end
      seen[value] = true
      if type(value) == "thread" then inspect(value) end
      if type(value) == "userdata" then
        tostring(value)
        for index = 1, 4 do
          visit((debug.getuservalue(value, index)))
        end
      end
    end
    lull.sleep(2.5)
    for _, value in pairs(debug.getregistry()) do
      visit(value)
    end
    assert.is_true(seen[task])
    assert.equal("1 4 9 16", task:await())
  end)
end)

describe("a script's changes to the globals", function()
  it("do not disturb lull in a strict mode", function()
    local result = command.plain_script [[
      setmetatable(_G, { __index = error, __newindex = error })
      lull.run(function()
        print(lull.gather(function() return lull.map({ 1, 2 }, math.abs)[2] end))
        print(lull.race(function() return "won" end))
        print(lull.gather_settled(function() end)[1].ok, lull.as_completed(function() end)())
        print(lull.try(lull.each, 5))
      end)]]
    assert.equal(0, result.code, result.stderr)
    assert.matches("^2\n1\twon\ntrue\t1\tnil\nfalse\t.*bad argument #1 to 'each'", result.stdout)
  end)

  it("may load lull again, as a test runner does", function()
    local stdout = core.script(
      0,
      [[package.loaded.lull = nil
      local again = require "lull"
      print(again.gather(lull.spawn(function() again.sleep(1) return lull.now() end)))]]
    )
    assert.equal("1.0\n", stdout)
  end)
end)
