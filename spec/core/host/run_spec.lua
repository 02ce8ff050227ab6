local command = require "spec.support.command"
local core = require "spec.support.core"
local host = require "spec.support.host"

local run, prints = host.run, host.prints

setup(host.build)
teardown(host.remove)

describe("a host that has opened lull", function()
  it("lets a script call lull.run, and use workers and the other modules", function()
    prints(
      "4 9 true | closed",
      [[local function square(number) return number * number end
      print(lull.run(function()
        return lull.to_thread(square, 2), lull.to_process(square, 3),
          require("lull.fs").stat "." ~= nil
      end))]]
    )
  end)

  it("has a loop in each state, on two threads at once", function()
    local script = [[
      local function work()
        local queue, sum = lull.queue(1), 0
        lull.gather(function()
          local _ <close> = queue
          for number = 1, 100 do host.race() queue:put(number) end
        end, function()
          for number in queue:items() do sum = sum + lull.to_thread(math.abs, number) end
        end)
        return sum
      end
      function on_ended() io.write(select(2, host.finish()) + lull.run(work) .. "\n") end
      host.start(work)
      host.attach()
      host.run_libuv()]]
    local printed = run(script, script)
    assert.same({ 2, 2 }, { core.count(printed, "10100"), core.count(printed, "closed") })
  end)
end)

describe("a run that the host steps", function()
  it("starts no task before the first step, and takes one turn a step", function()
    prints(
      "true | a | true 0 | b | false | true x nil | closed",
      [[print(host.start(function(...) print "a" lull.sleep(0) print "b" return ... end, "x", nil))
      print(host.step(), host.timeout())
      print(host.step())
      print(host.finish())]]
    )
  end)

  it("never sleeps in a step, and asks for none while its tasks only wait", function()
    prints(
      "true true false | false cancelled | closed",
      [[host.start(lull.sleep, 3600)
      repeat host.step() until host.timeout() ~= 0 and not host.poll(0)
      print(host.step(), host.timeout() ~= 0, host.poll(20))
      host.cancel()
      print(kind(drive()))]]
    )
  end)

  it("wakes the host for timers, jobs, files, processes and sockets", function()
    prints(
      "true true 1 true 0 line | closed",
      [[host.start(function()
        local net = require "lull.net"
        lull.sleep(0.005)
        local listener <close> = net.listen("127.0.0.1", 0)
        local client <close> = net.connect("127.0.0.1", listener.port)
        local server <close> = listener:accept()
        lull.spawn(function() lull.sleep(0.005) client:write "line\n" end)
        return lull.now() >= 0.005, lull.to_thread(math.abs, -1),
          require("lull.fs").stat "." ~= nil, require("lull.process").run({ "true" }).code,
          server:read_line()
      end)
      print(drive())]]
    )
  end)

  it("finishes with the main task's error unchanged, and another can follow", function()
    prints(
      "true | true next | closed",
      [[local boom = {}
      host.start(error, boom)
      print(select(2, drive()) == boom)
      host.start(string.lower, "NEXT")
      print(drive())]]
    )
  end)

  it("is cancelled with cleanup that takes further steps", function()
    prints(
      "cleaned | false cancelled | -1 | closed",
      [[host.start(function()
        local _ <close> = lull.defer(function() lull.sleep(0.001) print "cleaned" end)
        lull.sleep(math.huge)
      end)
      host.step()
      host.cancel()
      print(kind(drive()))
      print(host.exit_status())]]
    )
  end)

  it("leaves exiting to the host after lull.exit or a signal", function()
    prints(
      "false cancelled | 7 | false cancelled | 143 | true | -1 | closed",
      [[for _, main in ipairs {
        function() lull.exit(7) end,
        function() os.execute "kill -TERM $PPID" lull.sleep(math.huge) end,
      } do
        host.start(main)
        print(kind(drive()))
        print(host.exit_status())
      end
      host.start(function() end)
      print(drive())
      print(host.exit_status())]]
    )
  end)

  it("fails in a deadlock", function()
    local printed, stderr = run [[
      host.start(function() lull.future():await() end)
      print(kind(drive()))]]
    assert.equal("false deadlock | closed", printed)
    core.contains(stderr, "a future")
  end)

  it("has no deadlock if the host wakes tasks, which it may also spawn between steps", function()
    prints(
      "true 0 | spawned | true woken | false deadlock | closed",
      [[local future = lull.future()
      host.start_waking(future.await, future)
      for _ = 1, 5 do host.step() end
      future:resolve "woken"
      lull.spawn(print, "spawned")
      print(not pcall(lull.sleep, 0), host.timeout())
      print(drive())
      print(kind(pcall(lull.run, function() lull.future():await() end)))]]
    )
  end)
end)

describe("a run on the host's libuv loop", function()
  it("keeps that loop alive beside the host's own work, and then calls back", function()
    prints(
      "attached | true from the host | 0 | closed",
      [[local future = lull.future()
      function on_timer() future:resolve "from the host" end
      function on_ended() print(host.finish()) end
      host.start_waking(function()
        host.race()
        lull.sleep(0.002)
        host.start_timer(2)
        return future:await()
      end)
      print(host.attach())
      print(host.run_libuv())]]
    )
  end)

  it("may be followed by another from that callback", function()
    prints(
      "true 1 | true 2 | true 3 | closed",
      [[local function begin(number)
        host.start(function() lull.sleep(0.001) return number end)
        host.attach()
      end
      function on_ended()
        local ok, number = host.finish()
        print(ok, number)
        if number < 3 then begin(number + 1) end
      end
      begin(1)
      host.run_libuv()]]
    )
  end)

  it("does not starve that loop, whose callbacks may cancel it", function()
    prints(
      "false cancelled | closed",
      [[on_timer = host.cancel
      function on_ended() print(kind(host.finish())) end
      host.start(function() while true do lull.sleep(0) end end)
      host.attach()
      host.start_timer(5)
      host.run_libuv()]]
    )
  end)
end)

describe("calls out of order", function()
  it("without a run do nothing, or say so", function()
    local printed = run [[
      host.cancel()
      print(host.step(), host.descriptor(), host.exit_status(), host.attach(), host.finish())]]
    assert.equal("false -1 -1 EINVAL false lull_finish: no run has been started | closed", printed)
  end)

  it("with bad arguments start nothing", function()
    local printed = run [[
      print(host.start())
      print(host.start({ speed = 1 }, print))
      print(host.start({ virtual_time = true }, print))
      print(host.descriptor(), lull.run(string.lower, "SOUND"))]]
    core.contains(printed, "function expected", "option 'speed'", "no virtual time", "-1 sound")
  end)

  it("during a run are refused, and leave it sound", function()
    local printed = run [[
      function on_ended() print(host.finish()) end
      host.start(function() return host.step(), host.finish() end)
      print(host.start(print))
      print(host.finish())
      print(pcall(lull.run, print))
      print(host.attach(), host.attach())
      host.run_libuv()
      print(lull.run(host.start, print))]]
    assert.equal(2, core.count(printed, "false lull_start: a run is under way"), printed)
    core.contains(
      printed,
      "| false lull_finish: tasks are still running",
      "while a loop runs",
      "attached EINVAL",
      "true true false lull_finish: tasks are still running"
    )
  end)
end)

describe("the example host", function()
  it("runs its script on libuv and on poll", function()
    local example = host.compile("scripts/examples/host.c", "example")
    local line = "on %s: 25 and 9592 primes, then a timeout\n"
    assert.equal(line:format "libuv" .. line:format "poll", command.run({ example }).stdout)
  end)
end)
