-- Which stalls are found, and who gets the blame. blocking_spec.lua has the form of the report.
local command = require "spec.support.command"
local host = require "spec.support.host"
local live = require "spec.support.live"
local probe = require "spec.support.probe"

-- These two fill line 1 of a script. `burn` counts processor time, as the report does.
-- `os.time` lets ThreadSanitizer deliver signals.
local TICKER = [[lull.spawn({ name = "ticker", daemon = true }, function() ]]
  .. [[while true do lull.sleep(0.001) end end) lull.sleep(0) ]]
local BURN = [[local function burn(seconds) local finish = os.clock() + seconds ]]
  .. [[while os.clock() < finish do for _ = 1, 1000 do end os.time() end end ]]

local folder, PROBE

lazy_setup(function()
  folder = command.folder()
  PROBE = probe.build(folder / "probe.so")
end)

lazy_teardown(function()
  local _ <close> = folder
end)

local function stderr_of(source, ...)
  local result = command.script(source, ...)
  assert.equal(0, result.code, result.stderr)
  return (result.stderr:gsub("[^%s']*script%.lua", "script.lua")), result.stdout
end

local function count(text, pattern)
  return select(2, text:gsub(pattern, ""))
end

describe("short steps that add up", function()
  it("are reported once, at the code that took most of the time", function()
    local stderr = stderr_of([[lull.spawn({ name = "ticker" }, lull.sleep, 0.02)
      local function crunch(t) t = os.clock() + 0.01 repeat os.time() until os.clock() > t end
      local function glance(t) t = os.clock() + 0.001 repeat os.time() until os.clock() > t end
      for _ = 1, 40 do lull.spawn(glance) lull.spawn({ name = "hog" }, crunch) end
      lull.sleep(0) lull.sleep(0)]])
    assert.matches("^lull: script.lua:2: warning: many short steps blocked .* task 'hog'", stderr)
    assert.matches("kept waiting: task 'ticker' (timer overdue)", stderr, 1, true)
    assert.equal(1, count(stderr, "lull: "))
  end)

  it("are reported in virtual time, if they are blocking sleeps", function()
    local stderr, stdout = stderr_of(
      [[lull.spawn(lull.sleep, 1)
      for _ = 1, 10 do lull.spawn({ name = "w" }, function() lull.blocking_sleep(50) end) end
      lull.sleep(600) print(lull.stats().blocked)]],
      "--virtual-time",
      "--slow",
      "100"
    )
    assert.matches(
      "^lull: script.lua:2: warning: many short steps .* 500.00 s, above all task 'w'",
      stderr
    )
    assert.equal("1\n", stdout)
  end)

  it("are announced while they go on, also ahead of a task that a timer has woken", function()
    local child <close> =
      live.start(TICKER .. BURN .. "burn(0.002) for _ = 1, 500 do lull.spawn(burn, 0.02) end")
    child:expect "script.lua:1: warning: many short steps have blocked the loop for .* so far"
  end)

  it("are no stall while only their like are waiting", function()
    assert.equal("", (stderr_of(BURN .. "for _ = 1, 30 do lull.spawn(burn, 0.01) end")))
  end)

  it("are no stall if the timers get their turn in between", function()
    assert.equal("", (stderr_of(TICKER .. BURN .. "for _ = 1, 30 do burn(0.01) lull.sleep(0) end")))
  end)

  it("do not include a step that is a stall of its own", function()
    local stderr = stderr_of(TICKER .. BURN .. [[
      lull.spawn(burn, 0.02) lull.spawn(burn, 0.3) lull.spawn(burn, 0.02)]])
    assert.equal(1, count(stderr, "lull: "))
    assert.not_matches("many short steps", stderr)
  end)
end)

describe("a stall is found when it holds up only", function()
  it("a job that has finished", function()
    local stderr = stderr_of(BURN .. [[
      lull.spawn(lull.to_thread, os.execute, "sleep 0.02")
      lull.spawn(function() repeat burn(0.05) until lull.stats().blocked > 0 end)]])
    assert.matches("kept waiting: a job that has finished", stderr)
  end)

  it("bytes for a read that began in the same turn", function()
    local stderr = stderr_of(PROBE .. [[local net = require "lull.net"
      local listener <close> = assert(net.listen("127.0.0.1", 0))
      local near <close> = assert(net.connect("127.0.0.1", listener.port))
      local far <close> = assert(listener:accept())
      lull.gather(function() far:read() end, function()
        near:write "x"
        repeat probe.nap(0.2) until lull.stats().blocked > 0
      end)]])
    assert.matches("script.lua:7: warning: .*kept waiting: I/O that is ready", stderr)
  end)

  it("nothing, if its line has stalled before", function()
    local stderr = stderr_of(
      "for _ = 1, 3 do lull.spawn(function() lull.blocking_sleep(2) end) end",
      "--virtual-time"
    )
    assert.matches("2 more times: 3 in all, for 6.00 s", stderr, 1, true)
  end)
end)

describe("a job that is still running", function()
  it("is not kept waiting, though an earlier one has woken the loop", function()
    local source = PROBE
      .. [[
      for _ = 1, 50 do lull.to_thread(math.abs, 1) end
      local done = arg[0] .. ".done"
      lull.spawn(lull.to_thread, os.execute, "until [ -e " .. done .. " ]; do sleep 0.05; done")
      lull.sleep(0)
      probe.nap(0.3)
      io.open(done, "w"):close()]]
    assert.equal("", (stderr_of(source)))
  end)
end)

describe("of several parts of one step, the blame goes to the longest:", function()
  local steps = {
    ["the first of three C calls"] = { "probe.nap(0.4)\nprobe.nap(0.1)\nprobe.nap(0.1)", 2 },
    ["the second of three"] = { "probe.nap(0.15)\nprobe.nap(0.4)\nprobe.nap(0.1)", 3 },
    ["a call that is repeated"] = { "probe.nap(0.15)\nfor _ = 1, 10 do probe.nap(0.05) end", 3 },
    ["a C call after a loop"] = { "burn(0.12)\nprobe.nap(0.5)", 3 },
    ["a loop after a known call"] = { "os.execute 'sleep 0.12'\nburn(0.6)", 1 },
  }
  for name, case in pairs(steps) do
    it(name, function()
      local stderr = stderr_of(PROBE .. TICKER .. BURN .. "\n" .. case[1])
      assert.matches(("^lull: script.lua:%d: warning"):format(case[2]), stderr)
      assert.equal(1, count(stderr, "warning"))
    end)
  end

  it("also a call that ended before the step was a stall", function()
    local source = PROBE .. TICKER .. "\nprobe.nap(0.45)\nprobe.nap(0.2)\nprobe.nap(0.2)"
    assert.matches("^lull: script.lua:2: warning", (stderr_of(source, "--slow", "0.5")))
  end)

  it("also of two calls on one line", function()
    local stderr = stderr_of(PROBE .. TICKER .. "probe.nap(0.05) os.execute 'sleep 0.3'")
    assert.matches("warning: [^\n]*, in os.execute\n", stderr)
  end)

  it("and never a call that raised", function()
    local stderr = stderr_of(PROBE .. TICKER .. [[local pipe = io.popen("cat", "w")
      assert(not pcall(pipe:lines())) assert(not pcall(io.stdin.read, io.stdin, -1))
      probe.nap(1.3)]])
    assert.matches("script.lua:3: warning", stderr)
    assert.not_matches("script.lua:2", stderr)
  end)
end)

describe("a slow finalizer", function()
  local function stderr_with(body, trigger)
    local source = "\nsetmetatable({}, { __gc = function() %s done = true end })\n%s"
    return stderr_of(PROBE .. TICKER .. BURN .. source:format(body, trigger))
  end

  for _, body in ipairs { "burn(0.25)", "probe.nap(0.25)" } do
    for _, trigger in ipairs { "collectgarbage()", "while not done do local _ = {} end" } do
      it(("is blamed for %s, and not the task that runs %s"):format(body, trigger), function()
        local stderr = stderr_with(body, trigger)
        assert.matches("^lull: warning: a finalizer blocked the loop", stderr)
        assert.not_matches("main", stderr)
      end)
    end
  end

  for _, body in ipairs { "os.execute 'sleep 0.25'", "lull.blocking_sleep(0.25)" } do
    it("has its line given for " .. body, function()
      local stderr = stderr_with(body, "collectgarbage()")
      assert.matches("^lull: script.lua:2: warning: a finalizer blocked the loop", stderr)
    end)
  end
end)

describe("time outside the steps", function()
  it("is reported if a callback takes it, and no task is blamed", function()
    local stderr = stderr_of(PROBE .. TICKER .. [[
      lull.try(lull.timeout, 0.01, probe.wait_then_release_slowly, 0.3)
      lull.sleep(0.01)]])
    assert.matches("^lull: warning: work between tasks blocked the loop .* callbacks", stderr)
  end)

  it("is not reported if a host takes it", function()
    host.build()
    finally(host.remove)
    local _, stderr = host.run(BURN .. [[
      host.start(function() for _ = 1, 2 do lull.sleep(0.001) end end)
      while host.step() do burn(0.2) end
      assert(host.finish())]])
    assert.equal("", stderr)
  end)
end)

describe("time spent waiting for a processor", function()
  it("is blamed on nobody, though it shows as lag", function()
    local source = "local lull = require 'lull' "
      .. TICKER
      .. BURN
      .. [[
      local rivals, spin = {}, "repeat until os.clock() > 2"
      for index = 1, 6 do
        rivals[index] = require "lull.process".spawn { "lua5.4", "-e", spin }
      end
      lull.sleep(0.05)
      for _ = 1, 3 do burn(0.06) lull.sleep(0.002) end
      print(lull.stats().lag.max > 0.1)
      for _, rival in ipairs(rivals) do rival:kill() rival:wait() end]]
    local core = command.read_file("/proc/self/status"):match "Cpus_allowed_list:%s*(%d+)"
    local result = command.run { "taskset", "-c", core, command.lull, "-e", source }
    assert.same({ code = 0, stdout = "true\n", stderr = "" }, result)
  end)
end)

describe("a C function that builds a long string", function()
  it("is named, and not taken for Lua code", function()
    local source = TICKER
      .. [[local text = ("x"):rep(2e6) lull.sleep(0.01)
      text:gsub(".", "%0")]]
    local stderr = stderr_of(source, "--slow", "0.01")
    assert.matches("script.lua:2: warning: [^\n]*, in string.gsub", stderr)
  end)
end)

describe("the help of a stall", function()
  it("names lull.luasocket if the call is in LuaSocket's library", function()
    assert(os.execute("mkdir " .. command.quote(folder / "socket")))
    local stderr = stderr_of(probe.build(folder / "socket/core.so") .. TICKER .. "probe.nap(0.3)")
    assert.matches("help: require lull.luasocket", stderr, 1, true)
  end)
end)

describe("a stall as a report", function()
  local SHOW = [[lull.on_report(function(report)
    print(report.kind, report.task:name(), report.file:sub(-10), report.line, report.seconds)
  end) lull.spawn(lull.sleep, 1) ]]

  it("reaches lull.on_report with its task, line and seconds", function()
    assert.same(
      { "", "stall\tmain\tscript.lua\t3\t2.0\n" },
      { stderr_of(SHOW .. "lull.blocking_sleep(2) lull.sleep(1)", "--virtual-time") }
    )
  end)

  it("goes to stderr if the process exits first", function()
    local stderr = stderr_of(SHOW .. "lull.blocking_sleep(2) os.exit(0)", "--virtual-time")
    assert.matches("task 'main' blocked the loop for 2.00 s", stderr, 1, true)
  end)

  it("goes to stderr while the loop is stuck, and to the function once it ends", function()
    local stderr, stdout = stderr_of(SHOW .. "lull.blocking_sleep(1.4) lull.sleep(0.01)")
    assert.matches("^lull: script.lua:3: warning: task 'main' has blocked", stderr)
    assert.matches("^stall\tmain\tscript.lua\t3\t1%.4", stdout)
  end)

  it("fails a strict run", function()
    local source = "lull.spawn(lull.sleep, 1) lull.blocking_sleep(2)"
    assert.equal(1, command.script(source, "--virtual-time", "--strict").code)
  end)
end)
