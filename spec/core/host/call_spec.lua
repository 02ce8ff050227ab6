local command = require "spec.support.command"
local core = require "spec.support.core"
local host = require "spec.support.host"

local run, prints = host.run, host.prints

setup(host.build)
teardown(host.remove)

describe("a C function that suspends its task", function()
  it("lets the others run, and returns when another thread completes it", function()
    prints(
      "start 1 | start 2 | finish 2 | release 2 | finish 1 | release 1"
        .. " | result 1 result 2 | closed",
      [[lull.run(function()
        local first, second = lull.spawn(host.wait, 1), lull.spawn(host.wait, 2)
        lull.sleep(0)
        host.complete(2)
        second:await()
        host.complete(1)
        print(lull.gather(first, second))
      end)]]
    )
  end)

  it("may be completed inside its start, in a coroutine too", function()
    prints(
      "start 1 | finish 1 | release 1 | result 1 | closed",
      [[print(lull.run(coroutine.wrap(host.wait), 1, "at once"))]]
    )
  end)

  it("is no deadlock, holds virtual time to real speed, and needs only a start", function()
    prints(
      "0 | closed",
      [[print(select("#", lull.run({ virtual_time = true }, lull.timeout, 3600, host.race)))]]
    )
  end)

  it("starts once when it first has to give the others a turn", function()
    local printed = run [[lull.run(function()
      local event = lull.event()
      event:set()
      for waits = 126, 130 do
        for _ = 1, waits do event:wait() end
        host.wait(1, "at once")
      end
    end)]]
    assert.equal(("start 1 | finish 1 | release 1 | "):rep(5) .. "closed", printed)
  end)

  it("is cancelled at once, and released when its work completes, in any later run", function()
    prints(
      "start 1 | cancel 1 | false timeout | release 1 | closed",
      [[print(kind(pcall(lull.run, lull.timeout, 0.001, host.wait, 1)))
      host.complete(1)
      lull.run(host.race)]]
    )
  end)

  it("is not started in a cancelled scope", function()
    prints("false timeout | closed", "print(kind(pcall(lull.run, lull.timeout, 0, host.wait, 1)))")
  end)

  it("finishes if it is cancelled after its completion has woken it", function()
    prints(
      "start 1 | finish 1 | release 1 | result 1 | closed",
      [[lull.run(function()
        local task = lull.spawn(host.wait, 1)
        lull.sleep(0)
        host.complete(1)
        lull.sleep(0)
        task:cancel()
        print(task:await())
      end)]]
    )
  end)

  it("survives completions that race with cancellations", function()
    prints(
      "1 | closed",
      [[lull.run(function()
        for round = 1, 300 do lull.try(lull.timeout, round * 1e-6, host.race) end
        print(lull.stats().tasks)
      end)]]
    )
  end)

  it("may raise in start or in finish, and is released only if it started", function()
    local printed = run [[lull.run(function()
      print(pcall(host.wait, "x"))
      lull.spawn(host.complete, 1)
      print(pcall(host.wait, 1, "fail"))
    end)]]
    local expected = "^false bad argument #1 [^|]*| start 1 | finish 1 | false the work failed"
    assert.matches(expected .. " | release 1 | closed$", printed)
  end)

  it("is refused by name where it cannot wait", function()
    local printed = run [[
      print(pcall(host.wait, 1))
      print(pcall(lull.run, function() table.sort({ 1, 2 }, host.wait) end))]]
    core.contains(
      printed,
      "'wait' cannot wait outside a task",
      "'wait' cannot wait in a table.sort"
    )
    assert.equal(0, core.count(printed, "start"))
  end)

  it("is refused in a state without lull", function()
    local result = command.run { host.program, "print(pcall(host.wait, 1))" }
    assert.matches("^false\t.*'wait' needs lull, which is not open\nclosed\n$", result.stdout)
  end)
end)

describe("closing the state", function()
  it("cancels a call in flight, which is released by its completion", function()
    prints("start 1 | cancel 1 | closed | release 1", "host.start(host.wait, 1) host.step()")
  end)

  it("releases a call that was completed and has not finished", function()
    local printed = run "host.start(host.wait, 1) host.step() host.complete(1)"
    assert.equal("start 1 | cancel 1 | release 1 | closed", printed)
  end)

  it("lets finalizers use the tasks, even those that run after lull's own", function()
    local result = command.run {
      host.program,
      [[local lull, tasks = nil, {}
      local function touch()
        table.remove(tasks):cancel()
        print((pcall(lull.spawn, print)), (pcall(lull.run, print)), #lull.dump() >= 0)
      end
      last = setmetatable({}, { __gc = touch })
      lull = host.open()
      second = setmetatable({}, { __gc = touch })
      host.start(lull.timeout, 99, lull.group, function(group)
        for index = 1, 3 do tasks[index] = group:spawn(lull.timeout, 60, lull.sleep, 90) end
      end)
      first = setmetatable({}, { __gc = touch })
      host.step()
      host.step()]],
    }
    assert.equal(0, result.code, result.stderr)
    assert.matches("^" .. ("%a+\tfalse\ttrue\n"):rep(3) .. "closed\n$", result.stdout)
  end)

  it("before the first step runs no task", function()
    prints("closed", "host.start(print, 'ran') host.attach()")
  end)

  it("drops tasks with work of every kind in flight, and leaves the host's loop clean", function()
    prints(
      "start 1 | cancel 1 | closed | release 1",
      [[local net, process = require "lull.net", require "lull.process"
      host.start(lull.group, function(group)
        local _ <close> = lull.defer(function() print "unwound" end)
        local listener = net.listen("127.0.0.1", 0)
        local client = net.connect("127.0.0.1", listener.port)
        local server = listener:accept()
        local function spin() while true do lull.blocking_sleep(0.001) end end
        group:spawn(listener.accept, listener)
        group:spawn(client.read, client)
        group:spawn(server.write, server, ("x"):rep(1 << 22))
        group:spawn(lull.timeout, 3600, lull.select, lull.queue(), lull.queue())
        group:spawn(lull.gather, lull.spawn(lull.sleep, 3600))
        group:spawn(lull.to_thread, spin)
        group:spawn(lull.to_process, spin)
        group:spawn(process.run, { "sleep", "30" })
        group:spawn(require("lull.signal").wait, "SIGUSR2")
        group:spawn(function() while true do require("lull.fs").stat "." end end)
        group:spawn(lull.timeout, 3600, coroutine.wrap(host.wait), 1)
        lull.sleep(0.02)
        host.stop_libuv()
        lull.sleep(3600)
      end)
      host.attach()
      host.run_libuv()]]
    )
  end)
end)
