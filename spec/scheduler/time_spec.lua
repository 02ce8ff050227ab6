local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"

describe("sleep #virtual", function()
  it("waits for as long as it is asked, and returns nothing", function()
    assert.equal(0, select("#", lull.sleep(1.5)))
    assert.equal(1.5, lull.now())
    assert.equal("float", math.type(lull.now()))
  end)

  for _, seconds in ipairs { 0, -1, -math.huge } do
    it(("of %s gives the others one turn"):format(seconds), function()
      local turns = 0
      local other = lull.spawn(function()
        while true do
          turns = turns + 1
          lull.sleep(0)
        end
      end)
      lull.sleep(seconds)
      other:cancel()
      assert.same({ 1, 0 }, { turns, lull.now() })
    end)
  end

  it("rounds up to whole nanoseconds", function()
    lull.sleep(1e-300)
    assert.equal(1e-9, lull.now())
    lull.sleep(1.2e-9)
    assert.equal(3e-9, lull.now())
  end)

  it("adds up tenths without drift", function()
    for _ = 1, 30 do
      lull.sleep(0.1)
    end
    assert.equal(3, lull.now())
  end)

  for _, seconds in ipairs { math.huge, 1e300, math.maxinteger } do
    it(("of %s lasts until it is cancelled"):format(seconds), function()
      lull.sleep(1)
      assert.equal("timeout", core.kind_raised(lull.timeout, 1e9, lull.sleep, seconds))
      assert.equal(1e9 + 1, lull.now())
    end)
  end
end)

describe("the order of tasks #virtual", function()
  it("is first in, first out, and changes only at waits", function()
    local steps = {}
    lull.group(function(group)
      for name in ("abc"):gmatch "." do
        group:spawn(function()
          for _ = 1, 2 do
            steps[#steps + 1] = name
            steps[#steps + 1] = name:upper()
            lull.sleep(0)
          end
        end)
      end
    end)
    assert.equal("aAbBcCaAbBcC", table.concat(steps))
  end)

  it("follows deadlines, and ties the order they were set, whichever are withdrawn", function()
    local woken, expected, tasks = {}, {}, {}
    local function deadline_of(number)
      return number * 7 % 5 + 1
    end
    for number = 1, 60 do
      tasks[number] = lull.spawn(function()
        lull.sleep(deadline_of(number))
        woken[#woken + 1] = number
      end)
    end
    lull.sleep(0)
    for number = 3, 60, 3 do
      tasks[number]:cancel()
    end
    for deadline = 1, 5 do
      for number = 1, 60 do
        if number % 3 ~= 0 and deadline_of(number) == deadline then
          table.insert(expected, number)
        end
      end
    end
    lull.sleep(6)
    assert.same(expected, woken)
  end)

  it("lets a cancellation overtake a timer that is due at the same instant", function()
    local note, notes = core.journal()
    local late = lull.spawn(function()
      lull.sleep(2)
      note "woke"
    end)
    lull.sleep(2)
    late:cancel()
    lull.sleep(1)
    assert.same({ "cancelled", "" }, { late:status(), notes() })
  end)
end)

describe("a wait that can finish at once #virtual", function()
  local waits = {
    ["put"] = function()
      local queue = lull.queue()
      return queue.put, queue, 1
    end,
    ["get"] = function()
      local queue = lull.queue()
      for item = 1, 300 do
        queue:try_put(item)
      end
      return queue.get, queue
    end,
    ["select"] = function()
      local queue = lull.queue()
      return function()
        queue:try_put(1)
        lull.select(queue)
      end
    end,
    ["items of a closed queue"] = function()
      local queue <close> = lull.queue()
      return queue:items()
    end,
    ["join"] = function()
      local queue = lull.queue()
      return queue.join, queue
    end,
    ["an event"] = function()
      local event = lull.event()
      event:set()
      return event.wait, event
    end,
    ["a future"] = function()
      local future = lull.future()
      future:resolve()
      return future.await, future
    end,
    ["a lock"] = function()
      local lock = lull.lock()
      return function()
        local _ <close> = lock:acquire()
      end
    end,
    ["a semaphore"] = function()
      local semaphore = lull.semaphore(1000)
      return semaphore.acquire, semaphore
    end,
    ["a task that has ended"] = function()
      local task = lull.spawn(core.nothing)
      task:await()
      return task.await, task
    end,
    ["an empty group"] = function()
      return lull.group, core.nothing
    end,
    ["an empty gather"] = function()
      return lull.gather, {}
    end,
  }

  for name, prepare in pairs(waits) do
    it("gives the others a turn after 128 at most: " .. name, function()
      local call = table.pack(prepare())
      local other, done = lull.spawn(core.nothing), -1
      while not other:done() and done < 200 do
        call[1](table.unpack(call, 2, call.n))
        done = done + 1
      end
      assert.is_true(done <= 128, done)
    end)

    it("gives a turn and raises in a cancelled scope: " .. name, function()
      local call = table.pack(prepare())
      local other = lull.spawn(core.nothing)
      assert.equal("timeout", core.kind_raised(lull.timeout, 0, table.unpack(call, 1, call.n)))
      assert.is_true(other:done())
    end)
  end
end)

describe("real time", function()
  it("never wakes a sleeper early, however busy the loop is", function()
    lull.spawn({ daemon = true }, function()
      while true do
        lull.sleep(0)
      end
    end)
    for _ = 1, 30 do
      local start = lull.now()
      lull.sleep(0.0013)
      assert.is_true(lull.now() - start >= 0.0013 - 1e-12)
    end
  end)

  it("is read afresh by now, and passes in blocking_sleep", function()
    local start = lull.now()
    lull.blocking_sleep(0.002)
    assert.is_true(lull.now() - start >= 0.002 - 1e-12)
  end)

  it("ends a timeout around waits that never suspend", function()
    local queue = lull.queue()
    local kind = core.kind_raised(lull.timeout, 0.005, function()
      while true do
        queue:put(1)
        queue:get()
      end
    end)
    assert.equal("timeout", kind)
  end)

  it("is slept through, and not spun through, by an idle loop", function()
    local result = command.script [[
      local before = os.clock()
      lull.sleep(0.3)
      print(os.clock() - before < 0.15)]]
    assert.equal("true\n", result.stdout)
  end)
end)

describe("virtual time #virtual", function()
  it("starts at 0, and stands still while any task is ready", function()
    local sleeper = lull.spawn(lull.sleep, 1e-9)
    for _ = 1, 500 do
      lull.sleep(0)
    end
    assert.same({ 0, "pending" }, { lull.now(), sleeper:status() })
    sleeper:await()
  end)

  it("is advanced by blocking_sleep, which holds up the other tasks", function()
    local note, notes = core.journal()
    local other = lull.spawn(function()
      lull.sleep(0.01)
      note "other"
    end)
    lull.sleep(0)
    lull.blocking_sleep(0.0625)
    lull.blocking_sleep(-1)
    note "blocker"
    other:await()
    assert.equal("blocker@0.0625 other@0.0625", notes())
  end)

  local real_work = {
    ["a job"] = function()
      return lull.to_thread(lull.blocking_sleep, 0.02)
    end,
    ["a file"] = function()
      return assert(require("lull.fs").read ".busted")
    end,
    ["a name lookup"] = function()
      return assert(require("lull.net").resolve "127.0.0.1")
    end,
    ["a child process"] = function()
      return assert(require("lull.process").run { "sleep", "0.02" })
    end,
  }
  for name, work in pairs(real_work) do
    it("does not jump over " .. name, function()
      lull.timeout(3600, work)
      assert.is_true(lull.now() < 3600)
    end)
  end

  it("passes at real speed beside a job, so that a timeout still ends it", function()
    local kind = core.kind_raised(lull.timeout, 0.03125, lull.to_thread, function()
      while true do
        lull.blocking_sleep(0.001)
      end
    end)
    assert.same({ "timeout", 0.03125 }, { kind, lull.now() })
  end)

  it("lets sockets talk before it jumps, and jumps once they are quiet", function()
    local net = require "lull.net"
    local listener <close> = assert(net.listen("127.0.0.1", 0))
    local client <close> = assert(net.connect("127.0.0.1", listener.port))
    local server <close> = assert(listener:accept())
    lull.spawn(client.write, client, "hello\n")
    assert.equal("hello", lull.timeout(3600, server.read_line, server))
    local start = lull.now()
    assert.equal("timeout", core.kind_raised(lull.timeout, 3600, server.read_line, server))
    assert.near(3600, lull.now() - start, 1e-9)
  end)

  it("jumps over a wait for a signal", function()
    local wait = require("lull.signal").wait
    assert.equal("timeout", core.kind_raised(lull.timeout, 3600, wait, "SIGUSR2"))
    assert.equal(3600, lull.now())
  end)
end)

describe("a seed", function()
  local function order_under(seed)
    local order = {}
    lull.run({ virtual_time = true, seed = seed }, function()
      for number = 1, 8 do
        lull.spawn(table.insert, order, number)
      end
    end)
    return table.concat(order), seed and math.random(1 << 40)
  end
  local plain, first, again = order_under(), { order_under(1) }, { order_under(1) }
  local second = { order_under(2) }

  it("gives one order of the ready tasks, and one run of math.random", function()
    assert.equal("12345678", plain)
    assert.same(first, again)
    assert.not_equal(first[1], second[1])
    assert.not_equal(first[2], second[2])
  end)
end)
