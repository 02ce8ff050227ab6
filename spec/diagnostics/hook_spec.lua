-- What C modules, debuggers and coverage tools can rely on while lull watches for stalls.
local command = require "spec.support.command"
local probe = require "spec.support.probe"

local TICKER = "lull.spawn({ daemon = true }, function() while true do lull.sleep(0.001) end end) "

local folder, PROBE

lazy_setup(function()
  folder = command.folder()
  PROBE = probe.build(folder / "probe.so")
end)

lazy_teardown(function()
  local _ <close> = folder
end)

local function printed(result)
  assert.equal(0, result.code, result.stderr)
  return result.stdout
end

describe("a system call of a C module", function()
  for name, size in pairs { receive_all = 8, write_all = 1 << 22 } do
    local source = ([[repeat
      lull.sleep(0.002)
      assert(probe.%s() == %d, "it was cut short")
    until lull.stats().blocked > 0]]):format(name, size)

    it("is reported but not cut short: " .. name, function()
      local result = command.script(PROBE .. TICKER .. source, "--slow", "0.02")
      printed(result)
      assert.matches("script.lua:3: warning: .* blocked the loop", result.stderr)
    end)

    it("is not cut short by the profiler: " .. name, function()
      local flags = { "--slow", "0.02", "--profile", folder / "profile" }
      printed(command.script(PROBE .. TICKER .. source, table.unpack(flags)))
    end)
  end
end)

describe("a hook of C", function()
  local places = {
    ["a task"] = "lull.spawn(count):await()",
    ["a task on a reused coroutine"] = "lull.spawn(count):await()",
    ["a generator"] = "lull.generator(count)()",
    ["a coroutine in a task"] = "lull.spawn(function() coroutine.wrap(count)() end):await()",
  }
  for place, code in pairs(places) do
    it("reaches " .. place, function()
      local source = ([[
        local function count() for _ = 1, 1000000 do end end
        for _ = 1, %d do lull.spawn(function() end) end
        lull.sleep(0)
        probe.set_count_hook()
        %s
        print(probe.take_hook_calls())]]):format(place:find "reused" and 10 or 0, code)
      assert.near(1000, tonumber(printed(command.script(PROBE .. source))), 50)
    end)
  end

  it("does not stay on a coroutine for the next task", function()
    local source = [[
      lull.spawn(probe.set_count_hook):await()
      lull.spawn(function() for _ = 1, 1000000 do end end):await()
      print(probe.take_hook_calls())]]
    assert.equal("0\n", printed(command.script(PROBE .. source)))
  end)
end)

describe("the line hook of a coverage tool", function()
  -- As luacov does, it sets a hook and wraps the two functions that make coroutines.
  local TOOL = [[
    local seen = {}
    local function note(_, line) seen[debug.getinfo(2, "S").short_src .. line] = true end
    local create = coroutine.create
    function coroutine.create(body)
      local thread = create(body)
      debug.sethook(thread, note, "l")
      return thread
    end
    function coroutine.wrap(body)
      local thread = coroutine.create(body)
      return function(...) return select(2, assert(coroutine.resume(thread, ...))) end
    end
    debug.sethook(note, "l")
    assert(load(io.read "a", "=app"))()
    debug.sethook()
    for line = 1, 12 do if seen["app" .. line] then io.write(line, " ") end end]]
  local APP = [[local lull, lines = require "lull", {}
    lull.run(function() for round = 1, 2 do lull.spawn(function() lull.sleep(0) if round == 1 then
      lines.new_coroutine = true else
      lines.reused_coroutine = true end end):await() end lull.generator(function()
      lines.generator = true end)() coroutine.wrap(function() lull.sleep(0)
      lines.coroutine = true end)() if lines.never then
      lines.never = false
    end end)]]

  for name, program in pairs { ["lua5.4"] = "lua5.4", lull = command.lull } do
    it("sees tasks, generators and coroutines under " .. name, function()
      assert.equal("1 2 3 4 5 6 8 ", printed(command.run({ program, "-e", TOOL }, APP)))
    end)
  end
end)

describe("two hosted states on one thread", function()
  for which, is_first in pairs { first = true, second = false } do
    it("have their stalls reported after the " .. which .. " is closed", function()
      local hosted = TICKER
        .. [[for _ = 1, 3 do
        local finish = os.clock() + 0.15
        repeat os.time() until os.clock() > finish
        lull.sleep(0)
      end assert(lull.stats().blocked > 0)]]
      local source = ("print(probe.host_two_and_close_one(%q, %s))"):format(hosted, is_first)
      assert.equal("true\n", printed(command.script(PROBE .. source, "--slow", "0")))
    end)
  end
end)

describe("debug.gethook", function()
  it("never shows lull's own hook during a stall", function()
    local source = TICKER
      .. [[
      local finish = os.clock() + 0.15
      while os.clock() < finish or lull.stats().blocked == 0 do assert(debug.gethook() == nil) end]]
    printed(command.script(source, "--slow", "0.02"))
  end)
end)
