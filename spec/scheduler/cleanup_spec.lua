-- Cleanup that is cut short or never runs, and the errors that would vanish with it.
local command = require "spec.support.command"
local core = require "spec.support.core"

-- All on the script's first line.
local PRELUDE = "local function closing(fn) return setmetatable({}, { __close = fn }) end "
  .. "local function cancel(fn) return lull.try(lull.timeout, 1, fn) end "

local function stderr_of(source)
  return (select(2, core.script(0, PRELUDE .. source)))
end

local function assert_warned(line, source)
  local stderr = stderr_of(source)
  assert.equal(1, core.count(stderr, "lull: "), stderr)
  assert.matches("^lull: warning: %S*script.lua:" .. line .. ":", stderr)
end

describe("an error that a cancelled handler replaces", function()
  local handlers = {
    "function() lull.sleep(5) end",
    "function(...) lull.sleep(5) end",
    "function() return nap() end",
    "function() return nap_with(1, 2, 3) end",
    "function() lull.try(lull.timeout, 9, nap) end",
    "function() lull.gather(nap) end",
    "function() coroutine.wrap(nap)() end",
    "nap",
  }
  for _, call in ipairs { "pcall(body)", "xpcall(body, debug.traceback)" } do
    for _, handler in ipairs(handlers) do
      it(("is printed once under %s, for %s"):format(call, handler), function()
        local stderr = stderr_of(([[local function nap() lull.sleep(5) end
          local function nap_with(...) lull.sleep(5) end
          local function body()
            local _ <close> = closing(%s)
            local _ <close> = closing(%s)
            error "the cause"
          end
          cancel(function() %s end)]]):format(handler, handler, call))
        assert.equal(1, core.count(stderr, "script.lua:6: the cause"), stderr)
      end)
    end
  end

  it("is not the cancellation itself, whatever a message handler makes of it", function()
    local stderr = stderr_of [[cancel(function()
        xpcall(function()
          local _ <close> = closing(function() lull.sleep(5) end)
          lull.sleep(5)
        end, tostring)
      end)]]
    assert.equal(1, core.count(stderr, "lull: "), stderr)
    core.contains(stderr, "lull: warning")
  end)
end)

describe("a wait that is cancelled in a handler", function()
  for name, body in pairs {
    ["while the cancellation unwinds"] = "lull.sleep(5)",
    ["at the end of its block"] = "",
    ["after a return"] = "pcall(lull.sleep, 5) return 1",
  } do
    it("is reported by line " .. name .. ", once", function()
      assert_warned(
        2,
        ([[local function farewell()
          lull.sleep(2)
        end
        for _ = 1, 3 do cancel(function() local _ <close> = closing(farewell) %s end) end]]):format(
          body
        )
      )
    end)
  end

  it("fails a strict run", function()
    local source = "cancel(function() local _ <close> = closing(function() lull.sleep(2) end) end)"
    assert.equal(1, command.script(PRELUDE .. source, "--virtual-time", "--strict").code)
  end)
end)

describe("cleanup that will never run is reported by line:", function()
  it("a defer that is dropped", function()
    assert_warned(2, "\nlull.defer(print) collectgarbage()")
  end)

  it("a defer that lasts to the end", function()
    assert_warned(2, "\nKEPT = lull.defer(print)")
  end)

  for name, body in pairs {
    ["a variable"] = "local _ <close> = closing(print) coroutine.yield(1)",
    ["a lock"] = "local _ <close> = lull.lock():acquire() pcall(coroutine.yield, 1)",
    ["a loop"] = "for _ in next, { 1 }, nil, closing(print) do coroutine.yield(1) end",
  } do
    it("a generator that is dropped with " .. name .. " to close", function()
      local source = "\nfor _ in lull.generator(function()\n%s\nend) do break end collectgarbage()"
      assert_warned(2, source:format(body))
    end)
  end
end)

describe("nothing is reported for", function()
  for name, source in pairs {
    ["a defer that waits"] = [[cancel(function()
      local _ <close> = lull.defer(function() lull.sleep(1) end) lull.sleep(5) end)]],
    ["a shield in a handler"] = [[cancel(function()
      local _ <close> = closing(function() lull.shield(lull.sleep, 1) end) lull.sleep(5) end)]],
    ["a handler that catches the cancellation"] = [[cancel(function()
      local _ <close> = closing(function() pcall(lull.sleep, 1) end) lull.sleep(5) end)]],
    ["a handler's own deadline"] = [[pcall(function()
      local _ <close> = closing(function() lull.within(1, lull.sleep, 5) end) error "caught" end)]],
    ["arguments that could be closed"] = [[cancel(function()
      pcall(function(...) lull.sleep(5) end, closing(print), "not an error")
      pcall(function(a, b) return (function(...) lull.sleep(5) end)(a, b) end, closing(print), 1)
    end)]],
    ["a generator with nothing to close"] = [[lull.generator(function(queue)
      local other = closing(print) coroutine.yield() local _ <close> = queue end, lull.queue())()]],
    ["a generator whose file the collector closes"] = [[lull.generator(function()
      for line in io.lines(arg[0]) do coroutine.yield(line) end end)()]],
    ["a generator that was closed"] = [[local numbers <close> = lull.generator(function()
      local _ <close> = lull.defer(print) coroutine.yield() end) numbers()]],
    ["an exit in the middle"] = [[
      lull.spawn(function() local _ <close> = lull.defer(print) lull.sleep(5) end)
      lull.sleep(1) os.exit(0, true)]],
  } do
    it(name, function()
      assert.equal("", stderr_of(source))
    end)
  end
end)
