local core = require "spec.support.core"
local lull = require "lull"

local raised, kind_raised = core.raised, core.kind_raised

-- Gives 1, 2, ... a second apart. Its cleanup takes a second, and is noted.
local function counter(note)
  return lull.generator(function()
    local _ <close> = core.on_close(function()
      lull.sleep(1)
      note "cleaned"
    end)
    for number = 1, math.maxinteger do
      lull.sleep(1)
      coroutine.yield(number)
    end
  end)
end

describe("a generator #virtual", function()
  it("starts at the first call, with its arguments, and gives what it yields", function()
    local note, notes = core.journal()
    local pairs_of = lull.generator(function(...)
      note(select("#", ...))
      for _, word in ipairs { ... } do
        lull.sleep(1)
        coroutine.yield(word, #word)
      end
      return "not an item"
    end, "a", "bb", nil)
    lull.sleep(1)
    for word, length in pairs_of do
      note(word .. length)
    end
    assert.equal("3@1 a1@2 bb2@3", notes())
    assert.is_nil(pairs_of())
  end)

  it("runs in the task of whoever calls it", function()
    local callers <close> = lull.generator(function()
      while true do
        lull.sleep(1)
        coroutine.yield(lull.current())
      end
    end)
    assert.equal(lull.current(), callers())
    local other = lull.spawn(callers)
    assert.equal(other, other:await())
  end)

  it("runs in its caller's scope, whose cancellation unwinds and ends it", function()
    local numbers = lull.generator(core.cleans_up_in(2))
    assert.same({ "timeout", 3 }, { kind_raised(lull.timeout, 1, numbers), lull.now() })
    assert.is_nil(numbers())
  end)

  it("is not touched by a scope that is cancelled between calls", function()
    local numbers <close> = counter(core.nothing)
    raised(lull.timeout, 1.5, function()
      numbers()
      core.forever()
    end)
    assert.equal(2, numbers())
  end)

  it("raises its error once, after its cleanup", function()
    local failing = lull.generator(function()
      local _ <close> = core.on_close(core.returns_after(1))
      error("boom", 0)
    end)
    assert.same({ "boom", 1 }, { raised(failing), lull.now() })
    assert.is_nil(failing())
  end)

  it("is unwound by close, once, and its cleanup may wait", function()
    local note, notes = core.journal()
    local numbers = counter(note)
    numbers()
    numbers:close()
    numbers:close()
    assert.equal("cleaned@2", notes())
    assert.is_nil(numbers())
  end)

  it("is unwound by <close>, and not by break", function()
    local note, notes = core.journal()
    do
      local numbers <close> = counter(note)
      for number in numbers do
        if number == 2 then break end
      end
      note(numbers())
    end
    assert.equal("3@3 cleaned@4", notes())
  end)

  it("that is closed before its first call never runs", function()
    local unused = lull.generator(error, "ran")
    unused:close()
    assert.is_nil(unused())
  end)

  it("closes the generators that it holds, through lull.try", function()
    local note, notes = core.journal()
    local doubled = lull.generator(function()
      local numbers <close> = counter(note)
      for number in numbers do
        lull.try(coroutine.yield, number * 2)
      end
    end)
    assert.same({ 2, 4 }, { doubled(), doubled() })
    doubled:close()
    assert.equal("cleaned@3", notes())
  end)

  it("raises from close the error of its cleanup", function()
    local failing = lull.generator(function()
      local _ <close> = lull.defer(core.fails_after(1, "cleanup"))
      coroutine.yield(1)
    end)
    failing()
    assert.equal("cleanup", raised(failing.close, failing))
  end)

  it("does not hide the error of the loop that it is closed by", function()
    local err = raised(lull.timeout, 1.5, function()
      local numbers <close> = counter(core.nothing)
      for _ in numbers do
        error("boom", 0)
      end
    end)
    assert.equal("boom", err)
  end)

  it("refuses to be called or closed while it runs, and goes on", function()
    local numbers <close> = counter(core.nothing)
    local first = lull.spawn(numbers)
    lull.sleep(0.5)
    core.contains(raised(numbers), "generator that is running")
    core.contains(raised(numbers.close, numbers), "generator that is running")
    assert.equal(1, first:await())
  end)

  it("refuses to yield while it is being closed", function()
    local stubborn = lull.generator(function()
      pcall(coroutine.yield, 1)
      coroutine.yield(2)
    end)
    stubborn()
    core.contains(raised(stubborn.close, stubborn), "yielded again")
    stubborn:close()
    assert.is_nil(stubborn())
  end)

  it("may use timeouts and groups between its yields", function()
    local results <close> = lull.generator(function()
      coroutine.yield(kind_raised(lull.timeout, 1, core.forever))
      coroutine.yield(lull.gather(core.returns_after(1, "job")))
    end)
    assert.same({ "timeout", "job" }, { results(), results() })
  end)

  local outside = lull.generator(coroutine.yield, "item")()
  it("works outside a task if it does not wait", function()
    assert.equal("item", outside)
  end)
end)
