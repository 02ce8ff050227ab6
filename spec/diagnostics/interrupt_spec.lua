local command = require "spec.support.command"
local live = require "spec.support.live"
local workers = require "spec.support.workers"

local CLEANUP = [[
  local _ <close> = lull.defer(function() lull.sleep(0.01) print "cleaned" end) ]]

describe("a signal", function()
  local folder, foreign

  lazy_setup(function()
    folder = command.folder()
    foreign = live.build_foreign(folder)
  end)

  lazy_teardown(function()
    local _ <close> = folder
  end)

  for name, status in pairs { INT = 130, TERM = 143 } do
    local source = [[lull.run(function()
      local function job() ]] .. CLEANUP .. [[ print "ready" lull.sleep(math.huge) end
      lull.spawn(job)
      job()
    end) print "unreachable"]]
    local hosts = { lull = { command.lull, "--slow", "0" }, ["lua5.4"] = { "lua5.4" } }
    for host, words in pairs(hosts) do
      it(("SIG%s cancels every task under %s, and exits %d"):format(name, host, status), function()
        local child <close> = live.start_with(words, source)
        child:expect "ready"
        child:expect "ready"
        child:signal(name)
        local code, output = child:finish()
        assert.equal(status, code)
        assert.equal(2, select(2, output:gsub("cleaned", "")))
        assert.not_matches("unreachable", output)
      end)
    end
  end

  describe("interrupts", function()
    local spin = live.spin
    local stubborn = {
      ["an endless loop"] = spin,
      ["a loop in a coroutine"] = "coroutine.wrap(function() " .. spin .. " end)()",
      ["a loop in a comparator"] = "table.sort({ 1, 2 }, function() " .. spin .. " end)",
      ["a loop in a timeout that has passed"] = "lull.timeout(0, function() " .. spin .. " end)",
      ["a loop of pcall"] = "while true do pcall(function() " .. spin .. " end) end",
      ["a loop of xpcall that drops the error"] = [[
        while true do xpcall(function() ]] .. spin .. [[ end, function() end) end]],
      ["loops of pcall in nested coroutines"] = [[
        local function retry(fn) while true do pcall(coroutine.wrap(fn)) end end
        retry(function() retry(function() ]] .. spin .. [[ end) end)]],
      ["a loop that catches its cancelled waits"] = "while true do pcall(lull.sleep, 1) end",
      ["a blocking sleep"] = "lull.blocking_sleep(1000) print 'unreachable'",
    }
    local children = {}

    -- Each takes a second or more, so they run together.
    lazy_setup(function()
      for name, code in pairs(stubborn) do
        children[name] = live.start(CLEANUP .. [[
          local _ <close> = setmetatable({}, { __close = function() print "closed" end })
          print "ready" ]] .. code, "--slow", "0")
      end
      for _, child in pairs(children) do
        child:expect "ready"
        child:signal "INT"
      end
    end)

    for name in pairs(stubborn) do
      it(name .. ", and its cleanup runs and waits", function()
        local child <close> = children[name]
        local code, output = child:finish()
        assert.equal(130, code, output)
        assert.matches("closed\ncleaned\n$", output)
        assert.not_matches("unreachable", output)
      end)
    end
  end)

  it("interrupts no code within a second, and no shielded code ever", function()
    local child <close> = live.start([[
      lull.spawn(function()
        local started = lull.now()
        print "ready"
        local _, err = pcall(function() ]] .. live.spin .. [[ end)
        print(lull.kind(err), lull.now() - started >= 1)
        lull.shield(function()
          started = lull.now()
          while lull.now() - started < 0.7 do end
          print "shielded code ended"
        end)
      end)]], "--slow", "0")
    child:expect "ready"
    child:signal "TERM"
    assert.same({ 143, "ready\ncancelled\ttrue\nshielded code ended\n" }, { child:finish() })
  end)

  local endless_cleanup = {
    ["waits"] = "lull.sleep(math.huge)",
    ["spins"] = live.spin,
    ["is stuck in C"] = "foreign.await_file '/nonexistent'",
  }
  for name, code in pairs(endless_cleanup) do
    it("exits at once the second time, while cleanup " .. name, function()
      local child <close> = live.start(foreign .. [[
        local _ <close> = lull.defer(function() print "cleaning" ]] .. code .. [[ end)
        print "ready"
        lull.sleep(math.huge)]])
      child:expect "ready"
      child:signal "INT"
      child:expect "cleaning"
      child:signal "INT"
      assert.equal(130, (child:finish()))
    end)
  end

  it("counts once when timeout(1) sends it to the process and then to its group", function()
    local child <close> = live.start(CLEANUP .. [[
      print(io.open "/proc/self/stat":read "a":match "%) %a (%d+)")
      lull.sleep(math.huge)]])
    local timeout = child:expect "^%d+$"
    -- Until timeout(1) is asleep after its fork, it would die without passing the signal on.
    workers.poll(function()
      return workers.state_of(timeout) == "S"
    end)
    assert(os.execute("kill -TERM " .. timeout))
    child:expect "cleaned"
  end)

  it("that comes in the last step is not lost", function()
    local child <close> = live.start(foreign .. "print 'ready' foreign.await_file(arg[0] .. '.go')")
    child:expect "ready"
    child:signal "TERM"
    command.write_file(child.folder / "script.lua.go", "")
    assert.equal(143, (child:finish()))
  end)

  local SIGNAL_SELF = [[
    local function signal_self(name)
      io.popen(("kill -%s %d"):format(name, io.open "/proc/self/stat":read "n")):close()
      lull.sleep(0.01)
    end ]]

  it("that is ignored stays ignored", function()
    local child <close> = live.start_with(
      { "env", "--ignore-signal=INT", command.lull },
      SIGNAL_SELF .. "signal_self 'INT' print 'alive'"
    )
    assert.same({ 0, "alive\n" }, { child:finish() })
  end)

  it("that the host handles stays the host's", function()
    local child <close> = live.start_with({ "lua5.4" }, foreign .. SIGNAL_SELF .. [[
      assert(foreign.handle_sigterm())
      lull.run(signal_self, "TERM")
      print "alive"]])
    assert.same({ 0, "alive\n" }, { child:finish() })
  end)

  it("has its former action again after the run", function()
    local source =
      "lull.run(lull.sleep, 0) print 'ready' while true do io.popen 'sleep 0.01':close() end"
    local terminated <close> = live.start_with({ "lua5.4" }, source)
    terminated:expect "ready"
    terminated:signal "TERM"
    assert.equal(-15, (terminated:finish()))
    local interrupted <close> = live.start_with({ "lua5.4" }, source)
    interrupted:expect "ready"
    interrupted:signal "INT"
    interrupted:expect "interrupted!"
  end)

  it("reaches the loops of two threads, and the process waits for both", function()
    local child <close> = live.start_with({ "lua5.4" }, foreign .. [=[
      local source = [[
        local lull = require "lull"
        lull.run(function()
          local _ <close> = lull.defer(function() lull.sleep(%s) io.write "cleaned %s\n" end)
          print "ready"
          lull.sleep(math.huge)
        end)]]
      foreign.in_two_threads(source:format(0, "first"), source:format(0.2, "second"))]=])
    repeat
      child:expect "ready"
    until select(2, child.output:gsub("ready", "")) == 2
    child:signal "TERM"
    local code, output = child:finish()
    assert.equal(143, code)
    assert.matches("cleaned first", output)
    assert.matches("cleaned second", output)
  end)

  for name, code in pairs { waits = "lull.sleep(math.huge)", spins = live.spin } do
    it("SIGUSR1 prints the tasks each time, while the main task " .. name, function()
      local child <close> = live.start([[lull.spawn({ name = "sleeper" }, lull.sleep, 1000)
          lull.sleep(0)
          print "ready" ]] .. code, "--slow", "0")
      child:expect "ready"
      for _ = 1, 2 do
        child:signal "USR1"
        child:expect "lull: 2 tasks"
        child:expect "sleeper"
      end
    end)
  end
end)
