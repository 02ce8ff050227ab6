local command = require "spec.support.command"
local live = require "spec.support.live"
local lull = require "lull"
local signal = require "lull.signal"

local function send(name)
  local stat <close> = assert(io.open "/proc/self/stat")
  assert(io.popen(("kill -%s %d"):format(name, stat:read "n")):close())
end

describe("lull.signal", function()
  it("queues signals in order until they are waited for", function()
    local watcher <close> = assert(signal.open("SIGHUP", "USR2", "SIGWINCH"))
    local sent = { "WINCH", "HUP", "USR2", "HUP" }
    local witness <close> = assert(signal.open(table.unpack(sent)))
    for _, name in ipairs(sent) do
      send(name)
      assert.equal("SIG" .. name, witness:wait())
    end
    for _, name in ipairs(sent) do
      assert.equal("SIG" .. name, watcher:wait())
    end
  end)

  it("gives each signal to one waiter, in the order they came", function()
    local watcher <close> = assert(signal.open("SIGHUP", "SIGUSR2"))
    local first, second = lull.spawn(watcher.wait, watcher), lull.spawn(watcher.wait, watcher)
    lull.sleep(0)
    send "USR2"
    assert.equal("SIGUSR2", first:await())
    assert.is_false(second:done())
    send "HUP"
    assert.equal("SIGHUP", second:await())
  end)

  it("loses no signal to a wait that timed out #virtual", function()
    local watcher <close> = assert(signal.open "SIGHUP")
    assert.equal("timeout", lull.kind(select(2, pcall(lull.timeout, 5, watcher.wait, watcher))))
    send "HUP"
    assert.equal("SIGHUP", watcher:wait())
  end)

  it("wakes its waiters with a failure when it is closed, and closes twice", function()
    local watcher = assert(signal.open "SIGHUP")
    local waiter = lull.spawn(watcher.wait, watcher)
    lull.sleep(0)
    watcher:close()
    watcher:close()
    local failure = { nil, "lull.signal: the watcher is closed", "EBADF" }
    assert.same(failure, { waiter:await() })
    assert.same(failure, { watcher:wait() })
  end)

  it("refuses a name that it cannot watch", function()
    local refusals = {
      ["#1 to 'open' (signal name expected, got no value)"] = { signal.open },
      ["#1 to 'wait' (signal name expected, got number)"] = { signal.wait, 15 },
      ["#2 to 'wait' (unknown signal 'SIGNOPE')"] = { signal.wait, "SIGHUP", "SIGNOPE" },
      ["#1 to 'open' (SIGKILL cannot be caught)"] = { signal.open, "KILL" },
      ["#1 to 'open' (SIGURG is used by lull itself)"] = { signal.open, "SIGURG" },
      ["#1 to 'open' (SIGSEGV reports a fault"] = { signal.open, "SIGSEGV" },
    }
    for message, call in pairs(refusals) do
      assert.matches(message, select(2, pcall(table.unpack(call))), 1, true)
    end
  end)

  it("takes the place of SIGTERM's cancellation, however often, until it is closed", function()
    local child <close> = live.start [[
      do
        local watcher <close> = require "lull.signal".open "SIGTERM"
        for _ = 1, 3 do print "ready" assert(watcher:wait() == "SIGTERM") end
      end
      local _ <close> = lull.defer(function() print "cleaned" end)
      print "ready"
      lull.sleep(math.huge)]]
    for _ = 1, 4 do
      child:expect "ready"
      child:signal "TERM"
    end
    child:expect "cleaned"
    assert.equal(143, (child:finish()))
  end)

  local endings = {
    ["signal.wait has returned"] = [[
      lull.spawn(print, "send") assert(signal.wait "SIGHUP" == "SIGHUP")]],
    ["signal.wait was cancelled"] = "pcall(lull.timeout, 0, signal.wait, 'SIGHUP')",
    ["the watcher was collected"] = "signal.open 'SIGHUP' collectgarbage()",
  }
  for name, code in pairs(endings) do
    it("gives a signal its usual action back once " .. name, function()
      local child <close> = live.start(
        'local signal = require "lull.signal" ' .. code .. " print 'over' lull.sleep(50)"
      )
      if child:expect "^%a+$" == "send" then
        child:signal "HUP"
        child:expect "over"
      end
      child:signal "HUP"
      assert.equal(-1, (child:finish()))
    end)
  end

  it("can be opened before a loop runs, and kept from one run to the next", function()
    local result = command.plain_script [[
      local watcher = require "lull.signal".open "SIGHUP"
      for _ = 1, 2 do
        os.execute "kill -HUP $PPID"
        print(lull.run(watcher.wait, watcher))
      end]]
    assert.same({ code = 0, stdout = "SIGHUP\nSIGHUP\n", stderr = "" }, result)
  end)

  it("is refused in a worker, which could never wait for it", function()
    local result = command.script [[lull.to_thread(function()
      require "lull.signal".open "SIGHUP" end)]]
    assert.matches("script.lua:2: 'open' cannot be called in a worker", result.stderr, 1, true)
  end)

  it("fails with a code when descriptors have run out", function()
    local source = [[
      local signal, watchers = require "lull.signal", {}
      repeat
        local watcher, _, code = signal.open "SIGHUP"
        watchers[#watchers + 1] = watcher
        io.write(code or "")
      until not watcher
      for _, watcher in ipairs(watchers) do watcher:close() end]]
    local line = ("ulimit -n 64; %s -e %s"):format(
      command.quote(command.lull),
      command.quote(source)
    )
    assert.same({ code = 0, stdout = "EMFILE", stderr = "" }, command.shell(line))
  end)
end)
