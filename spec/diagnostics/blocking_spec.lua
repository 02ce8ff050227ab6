local command = require "spec.support.command"
local live = require "spec.support.live"
local skip = require "spec.support.skip"

local it_with_signals = skip.under("thread", "ThreadSanitizer holds signals back")

-- It fills line 1 of a script. The ticker is overdue whenever the loop is held.
local TICKER = [[lull.spawn({ name = "ticker", daemon = true }, function() ]]
  .. [[while true do lull.sleep(0.001) end end) lull.sleep(0) ]]

local function count(text, pattern)
  return select(2, text:gsub(pattern, ""))
end

local function stderr_of(source, ...)
  local result = command.script(source, ...)
  assert.equal(0, result.code, result.stderr)
  return (result.stderr:gsub("[^%s']*script%.lua", "script.lua")), result.stdout
end

-- A threshold that no loaded machine reaches in real time leaves only the virtual stalls.
local function virtual_stderr_of(source)
  return stderr_of(source, "--virtual-time", "--slow", "100")
end

describe("the blocking report, in virtual time,", function()
  it("gives the line, the task, the duration, the callers, the waiters and the remedy", function()
    assert.equal(
      [[
lull: script.lua:3: warning: task 'culprit' blocked the loop for 200.00 s, in lull.blocking_sleep
     3 | lull.blocking_sleep(200)
  called from: script.lua:7
  kept waiting: task 'ready' (ready to run), task 'sleeper' (timer overdue)
  help: use lull.sleep, which lets the other tasks run meanwhile
]],
      (
        virtual_stderr_of [[lull.spawn({ name = "sleeper" }, lull.sleep, 1)
      local function helper()
        lull.blocking_sleep(200)
      end
      lull.spawn({ name = "not due" }, lull.sleep, 1000)
      lull.spawn({ name = "culprit" }, function()
        helper()
        lull.sleep(1)
      end)
      lull.spawn({ name = "ready" }, function() end)]]
      )
    )
  end)

  it("counts the waiters that it does not name", function()
    local stderr = virtual_stderr_of [[
      for _ = 1, 10 do lull.spawn({ name = "w" }, function() end) end
      lull.blocking_sleep(200)]]
    assert.equal(3, count(stderr, "task 'w'"))
    assert.matches("and 7 more\n", stderr)
  end)

  it("takes the task's own timeout for a waiter", function()
    local stderr = virtual_stderr_of "lull.timeout(1, function() lull.blocking_sleep(200) end)"
    assert.matches("kept waiting: task 'main' (timeout overdue)", stderr, 1, true)
  end)

  it("adds up the sleeps of one step", function()
    local stderr = virtual_stderr_of(TICKER .. "for _ = 1, 3 do lull.blocking_sleep(40) end")
    assert.matches("blocked the loop for 120.00 s", stderr, 1, true)
  end)

  it("blames the longest call of a step", function()
    local stderr = virtual_stderr_of(TICKER .. [[lull.blocking_sleep(150)
      lull.blocking_sleep(900)
      lull.blocking_sleep(150)]])
    assert.matches("^lull: script.lua:2: .* 1200.00 s", stderr)
    assert.equal(1, count(stderr, "warning"))
  end)

  it("counts the repeats of each line, and prints the count at the end", function()
    local stderr, stdout = virtual_stderr_of(TICKER:gsub("0.001", "50") .. [[
      for turn = 1, 4 do lull.blocking_sleep(100 + turn) lull.sleep(60) end
      lull.blocking_sleep(200)
      print(lull.stats().blocked)]])
    assert.equal("5\n", stdout)
    assert.equal(1, count(stderr, "script.lua:1: warning"))
    assert.equal(1, count(stderr, "script.lua:2: warning"))
    assert.matches(
      "script.lua:1: note: [^\n]* 3 more times: 4 in all, for 410.00 s, the longest 104.00 s\n$",
      stderr
    )
  end)

  for _, exit in ipairs { "os.exit(0)", "os.exit(0, true)", "lull.exit(0)" } do
    it("is not lost to " .. exit .. " in the same step", function()
      local stderr = virtual_stderr_of(TICKER .. "lull.blocking_sleep(200) " .. exit)
      assert.equal(1, count(stderr, "blocked the loop"))
    end)
  end

  it("keeps a name or a line that is odd to one line of text", function()
    local stderr = virtual_stderr_of(TICKER .. [[

      lull.spawn({ name = "две\nстроки\27[0m %s" }, function()
        lull.blocking_sleep(200) -- ]] .. ("я"):rep(200) .. "\r\n end):await()")
    assert.matches("task 'две строки?[0m %s' blocked", stderr, 1, true)
    assert.matches("3 | lull.blocking_sleep%(200%) %-%- [я]+%.%.%.\n", stderr)
    assert.is_truthy(utf8.len(stderr))
  end)

  it("does not quote the password of a URL", function()
    local stderr = virtual_stderr_of(TICKER .. [[

      lull.blocking_sleep(200) local _ = "redis://me:se@c/ret@host", "http://other"]])
    assert.matches('= "redis://***@host", "http://other"\n', stderr, 1, true)
  end)

  local silent = {
    ["when nothing waits"] = "lull.blocking_sleep(200)",
    ["when the only other task awaits this one"] = "lull.spawn(lull.blocking_sleep, 200):await()",
    ["when no timer comes due"] = [[lull.spawn(lull.sleep, 200) lull.sleep(0)
      lull.blocking_sleep(200)]],
    ["when a task is ready only afterwards"] = "lull.blocking_sleep(200) lull.spawn(math.abs, 1)",
    ["for a step of exactly `slow`"] = "lull.spawn(math.abs, 1) lull.blocking_sleep(100)",
  }
  for name, source in pairs(silent) do
    it("is silent " .. name, function()
      assert.equal("", (virtual_stderr_of(source)))
    end)
  end

  it("is off when `slow` is 0", function()
    local source = TICKER .. "lull.blocking_sleep(2) print(lull.stats().blocked)"
    assert.same({ "", "0\n" }, { stderr_of(source, "--virtual-time", "--slow", "0") })
  end)

  it("begins at 0.1 s by default, also under lua5.4", function()
    local result = command.plain_script [[lull.run({ virtual_time = true }, function()
      lull.spawn(math.abs, 1)
      lull.blocking_sleep(0.11)
    end)]]
    assert.matches("script.lua:3: warning: task 'main' blocked the loop for 0.11 s", result.stderr)
  end)
end)

describe("the blocking report, in real time,", function()
  local folder, foreign

  lazy_setup(function()
    folder = command.folder()
    foreign = live.build_foreign(folder)
  end)

  lazy_teardown(function()
    local _ <close> = folder
  end)

  -- Runs the code from line 2 on, again and again, until it has been reported at `line`.
  local function report_of(code, line)
    local source = foreign .. TICKER .. "while true do\n" .. code .. "\nlull.sleep(0.002) end"
    local child <close> = live.start(source, "--slow", "0.02")
    local culprit = child:expect(("script.lua:%d: warning: .* s, in (.*)"):format(line or 2))
    child:expect "help: "
    return culprit, child.output
  end

  local calls = {
    ["lull.blocking_sleep(0.1)"] = "lull.blocking_sleep",
    ["os.execute 'sleep 0.1'"] = "os.execute",
    ["io.popen 'sleep 0.1':read 'a'"] = "a read from io.popen",
    ["for _ in io.popen 'sleep 0.1':lines() do end"] = "a read from io.popen",
    ["io.input(io.popen 'sleep 0.1') io.read()"] = "a read from io.popen",
    ["io.popen 'sleep 0.1':close()"] = "the close of an io.popen",
    ["foreign.nap(0.1)"] = "foreign.nap",
    ["pcall(os.execute, {}) foreign.nap(0.1)"] = "foreign.nap",
    ["pcall(io.read, 'x') foreign.nap(0.1)"] = "foreign.nap",
    ["pcall(io.stdin:lines 'x') foreign.nap(0.1)"] = "foreign.nap",
  }
  for code, culprit in pairs(calls) do
    it("names the line of " .. code, function()
      local found, output = report_of(code)
      if not live.defers_signals then assert.equal(culprit, found) end
      assert.matches("kept waiting: task 'ticker' (timer overdue)", output, 1, true)
    end)
  end

  -- These loops count CPU time, so that a pause of the process does not end them. `os.time`
  -- lets ThreadSanitizer deliver signals.
  it("names the first line of a loop, not of what it calls", function()
    local culprit = report_of(
      [[local function work()
          return math.sin(os.time()) + math.cos(1)
        end
        local finish = os.clock() + 0.1
        while os.clock() < finish do
          work()
          work()
        end]],
      6
    )
    assert.equal("a Lua loop", culprit)
  end)

  it("names a loop inside the user's coroutine", function()
    local culprit = report_of(
      [[coroutine.wrap(function(finish)
          repeat os.time() until os.clock() > finish
        end)(os.clock() + 0.1)]],
      3
    )
    assert.equal("a Lua loop", culprit)
  end)

  it("takes ready I/O for a waiter", function()
    local child <close> = live.start(
      [[local talker = { "sh", "-c", "while sleep 0.05 && echo; do :; done" }
        local pipe = require "lull.process".spawn(talker, { stdout = "pipe", stderr = "null" })
        lull.spawn(function() while pipe.stdout:read() do end end)
        while true do lull.sleep(0.001)
          os.execute "sleep 0.2"
        end]],
      "--slow",
      "0.02"
    )
    child:expect "script.lua:5: warning"
    assert.equal("I/O that is ready", child:expect "kept waiting: (.*)")
  end)

  it("is silent while a timer that has rung and idle I/O are all there is", function()
    local source = [[
      lull.spawn({ daemon = true }, require "lull.signal".wait, "SIGHUP")
      lull.sleep(0.001)
      print "begin" io.stderr:write "begin"
      os.execute "sleep 0.1"
      lull.blocking_sleep(0.1)
      local finish = lull.now() + 0.1
      while lull.now() < finish do end
      lull.sleep(0.1)
      io.stderr:write "end"]]
    assert.matches("beginend", (stderr_of(source, "--slow", "0.02")))
  end)

  it("is silent after the process was stopped and continued", function()
    local child <close> = live.start(foreign .. TICKER .. [[
      print "ready"
      foreign.await_file(arg[0] .. ".go")]], "--slow", "1")
    child:expect "ready"
    child:signal "STOP"
    os.execute "sleep 1.2"
    command.write_file(child.folder / "script.lua.go", "")
    child:signal "CONT"
    assert.same({ 0, "ready\n" }, { child:finish() })
  end)

  it("gives a debugger its hook back, with no call, return or line missed", function()
    local _, stdout = stderr_of(TICKER .. [[
      local events, turns = { call = 0, ["return"] = 0, line = 0 }, 0
      local function hook(event) events[event] = events[event] + 1 end
      debug.sethook(hook, "crl")
      repeat turns = turns + 1 until lull.stats().blocked > 0
      local kept, mask, period = debug.gethook()
      debug.sethook()
      print(kept == hook, mask, period, events.call - turns, events["return"] - turns,
        events.line - turns)]], "--slow", "0.02")
    assert.equal("true\tcrl\t0\t2\t2\t2\n", stdout)
  end)

  it_with_signals("does not cut short a C call that gives up on a signal", function()
    local _, stdout = stderr_of(foreign .. TICKER .. [[
      for _, nap in ipairs { foreign.nap, foreign.nap_in_poll, foreign.nap_in_select } do
        repeat
          lull.sleep(0.002)
          local before, start = lull.stats().blocked, lull.now()
          assert(nap(0.1) and lull.now() - start >= 0.1)
        until lull.stats().blocked > before
      end
      print "all lasted"]], "--slow", "0.02")
    assert.equal("all lasted\n", stdout)
  end)

  describe("while the loop is still stuck,", function()
    local GO = 'arg[0] .. ".go"'
    local stuck = {
      ["an endless loop"] = { live.spin, "script.lua:2: warning: task 'main' .* in a Lua loop" },
      ["an endless loop in virtual time"] = { live.spin, "script.lua:2: ", "--virtual-time" },
      ["a blocking sleep"] = { "lull.blocking_sleep(999)", "script.lua:2: .* lull.blocking_sleep" },
      ["os.execute"] = {
        [[os.execute "while kill -0 $PPID; do sleep 0.1; done 2>/dev/null"]],
        "script.lua:2: warning: task 'main' .* in os.execute",
        it = it_with_signals,
      },
    }
    local children = {}

    lazy_setup(function()
      for name, case in pairs(stuck) do
        if not (case.it and live.defers_signals) then
          children[name] = live.start(TICKER .. "\n" .. case[1], case[3] or "--")
        end
      end
      children.foreign = live.start(
        foreign .. TICKER .. "\nlull.spawn(function()\nforeign.await_file(" .. GO .. ") end)"
      )
    end)

    for name, case in pairs(stuck) do
      local it = case.it or it
      it("reports " .. name, function()
        local child <close> = children[name]
        local line, seconds = child:expect "(.* has blocked the loop for (%S+) s so far.*)"
        assert.matches(case[2], line)
        assert.is_true(tonumber(seconds) >= 1)
      end)
    end

    it("names the task of an unknown C call, and its line on return", function()
      local child <close> = children.foreign
      local task = child:expect "^lull: warning: task '(.*)' has blocked .* in a C function"
      assert.matches("script.lua:2$", task)
      command.write_file(child.folder / "script.lua.go", "")
      assert.equal(task, child:expect "script.lua:3: warning: task '(.*)' blocked .*await_file")
      assert.equal(0, (child:finish()))
    end)
  end)
end)

describe("the watchdog", function()
  local it = skip.under("thread", "ThreadSanitizer has a thread that always wakes")

  it("does not wake while the loop is idle", function()
    local child <close> = live.start "print 'ready' lull.sleep(math.huge)"
    child:expect "ready"
    local function switches()
      os.execute "sleep 0.1"
      return command.shell(("grep -h ctxt /proc/%d/task/*/status"):format(child.pid)).stdout
    end
    local before, after, tries = nil, switches(), 0
    while before ~= after and tries < 50 do
      before, after, tries = after, switches(), tries + 1
    end
    assert.matches("voluntary", after)
    assert.equal(before, after)
  end)
end)

describe("the watched functions of Lua's library", function()
  it("give the same results and errors as Lua's own", function()
    local source = [[
      local function show(...)
        local values = table.pack(...)
        for index = 1, values.n do values[index] = tostring(values[index]):gsub("0x%x+", "") end
        print(table.concat(values, " | "))
      end
      show(os.execute(), os.execute "exit 3")
      show(os.execute "kill -KILL $$")
      show(pcall(os.execute, {}))
      show(pcall(function() os.execute {} end))
      show(pcall(io.popen, "true", "x"))
      local pipe = io.popen "printf '12 one\ntwo\nthree\nfour\nfive\nsix'; exit 4"
      show(pipe:read("n", "l", 2))
      show(pcall(function() pipe:read "x" end))
      show(pcall(function() pipe.read(1) end))
      show(pcall(pipe.read))
      local next_lines = pipe:lines("L", "l")
      show(next_lines())
      show(pcall(function() for _ in pipe:lines "x" do end end))
      io.input(pipe)
      show(io.read "L")
      for line in io.lines() do show(line) end
      show(pipe:close())
      show(io.type(pipe), pcall(next_lines))
      show(pcall(pipe.read, pipe))
      show(pcall(io.read))
      show(pcall(io.lines, "/nonexistent"))
      show(io.lines "/dev/null")
      show(io.popen("true", "w"):read())
      show(pcall(function() for _ in io.popen("true", "w"):lines() do end end))
      show(io.stdin:read "a")]]
    local own = command.run({ "lua5.4", "-e", source }, "typed")
    local watched = command.run({ command.lull, "-e", source }, "typed")
    assert.matches("typed\n$", own.stdout)
    assert.same(own, watched)
  end)
end)
