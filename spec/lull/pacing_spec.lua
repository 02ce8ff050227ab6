local calls = require "spec.support.calls"
local lull = require "lull"

describe("lull.every #virtual", function()
  -- The ticks, as "number@time", of a loop whose body takes each of these times in turn.
  local function ticks_of(period, ...)
    local work, ticks = { ... }, {}
    for tick in lull.every(period) do
      ticks[#ticks + 1] = tick .. "@" .. lull.now()
      if not work[#ticks] then return table.concat(ticks, " ") end
      lull.sleep(work[#ticks])
    end
  end

  it("ticks at the end of each period, whatever its body takes", function()
    assert.equal("1@1.0 2@2.0 3@3.0 4@4.0", ticks_of(1, 0, 0.7, 1))
  end)

  it("skips the ticks that it missed", function()
    assert.equal("1@1.0 4@4.0 5@5.0", ticks_of(1, 2.5, 0))
  end)

  it("ticks once after a stall", function()
    local next_tick = lull.every(1)
    lull.spawn(lull.blocking_sleep, 3)
    assert.same({ 3, 3, 4, 4 }, { next_tick(), lull.now(), next_tick(), lull.now() })
  end)

  it("counts from its call, and does not drift", function()
    lull.sleep(5)
    local next_tick = lull.every(0.1)
    lull.sleep(0.05)
    for tick = 1, 1000 do
      assert.equal(tick, next_tick())
      assert.equal((50 + tick) / 10, lull.now())
    end
  end)

  it("loses no tick to a cancelled call", function()
    local next_tick = lull.every(2)
    assert.is_false(lull.within(1, next_tick))
    assert.same({ 1, 2 }, { next_tick(), lull.now() })
  end)

  it("never ticks with an endless period", function()
    assert.is_false(lull.within(1e6, lull.every(math.huge)))
  end)

  it("refuses a period that is not above 0", function()
    for _, period in ipairs { 0, -1, 0 / 0, "1" } do
      calls.refuses("#1 to 'every'", lull.every, period)
    end
  end)
end)

describe("lull.rate_limit #virtual", function()
  local function times_of(limit, count)
    local times = {}
    for index = 1, count do
      limit:acquire()
      times[index] = lull.now()
    end
    return times
  end

  it("starts full, and saves up no more than its burst", function()
    local limit = lull.rate_limit(10, 3)
    assert.same({ 0, 0, 0, 0.1, 0.2 }, times_of(limit, 5))
    lull.sleep(9.8)
    assert.same({ 10, 10, 10, 10.1 }, times_of(limit, 4))
  end)

  it("holds one token by default, and does not drift", function()
    assert.same({ 0, 2, 4 }, times_of(lull.rate_limit(0.5), 3))
    assert.equal(1004, times_of(lull.rate_limit(3), 3001)[3001])
  end)

  it("serves tasks in arrival order, and lets no try_acquire overtake them", function()
    local limit, served = lull.rate_limit(1), {}
    lull.group(function(group)
      for number = 1, 4 do
        group:spawn(function()
          limit:acquire()
          served[#served + 1] = number .. "@" .. lull.now()
        end)
      end
      for _ = 1, 6 do
        lull.sleep(0.5)
        assert.is_false(limit:try_acquire())
      end
    end)
    assert.equal("1@0.0 2@1.0 3@2.0 4@3.0", table.concat(served, " "))
  end)

  it("gives a cancelled task's token to the next", function()
    local limit = lull.rate_limit(1)
    assert.is_true(limit:try_acquire())
    local first, second = lull.spawn(times_of, limit, 1), lull.spawn(times_of, limit, 1)
    lull.sleep(0.5)
    first:cancel()
    assert.same({ 1 }, second:await())
  end)

  it("takes no token in a cancelled scope", function()
    local limit = lull.rate_limit(1)
    assert.is_false(lull.within(0, limit.acquire, limit))
    assert.same({ true, false }, { limit:try_acquire(), limit:try_acquire() })
  end)

  it("lets no burst out after a stall", function()
    local limit = lull.rate_limit(1)
    lull.spawn(lull.blocking_sleep, 10)
    local times = times_of(limit, 3)
    assert.equal(10, times[2])
    assert.near(11, times[3], 0.002)
  end)

  it("makes up for a timer that was a little late", function()
    local limit = lull.rate_limit(10000)
    lull.spawn(lull.blocking_sleep, 0.00035)
    assert.equal(0.001, times_of(limit, 11)[11])
  end)

  it("has no limit at an endless rate", function()
    assert.same({ 0, 0, 0 }, times_of(lull.rate_limit(math.huge), 3))
  end)

  it("refuses bad arguments", function()
    calls.refuses("#1 to 'rate_limit'", lull.rate_limit, 0)
    calls.refuses("#2 to 'rate_limit'", lull.rate_limit, 1, 0)
    calls.refuses("#2 to 'rate_limit'", lull.rate_limit, 1, 1.5)
    calls.refuses("call it with a colon", lull.rate_limit(1).acquire)
  end)
end)

describe("a ticker and a rate limit that are made outside any loop", function()
  local next_tick, limit, times = lull.every(5), lull.rate_limit(1), {}
  for run = 1, 2 do
    times[run] = lull.run({ virtual_time = true }, function()
      limit:acquire()
      local first = lull.now()
      next_tick()
      limit:acquire()
      return { first, lull.now() }
    end)
  end

  it("work in one run after another", function()
    assert.same({ { 0, 5 }, { 0, 5 } }, times)
  end)
end)

describe("lull.within #virtual", function()
  it("gives true and all results, or false alone", function()
    assert.same({ true, 1, nil, n = 3 }, table.pack(lull.within(1, select, 1, 1, nil)))
    assert.same({ true, n = 1 }, table.pack(lull.within(nil, lull.sleep, 5)))
    assert.same({ false, n = 1 }, table.pack(lull.within(1, lull.sleep, 5)))
    assert.equal(6, lull.now())
  end)

  it("raises an error, and the timeout of a call inside it", function()
    assert.equal("no", select(2, pcall(lull.within, 1, error, "no")))
    local _, problem = pcall(lull.within, 5, lull.timeout, 1, lull.sleep, 9)
    assert.equal("timeout", lull.kind(problem))
  end)

  it("leaves a deadline around it to its owner, even at the same instant", function()
    assert.same({ false }, { lull.within(1, lull.within, 5, lull.sleep, 9) })
    assert.same({ false }, { lull.within(1, lull.within, 1, lull.sleep, 9) })
    assert.same({ true, false }, { lull.within(5, lull.within, 1, lull.sleep, 9) })
  end)

  it("keeps an item that came at the deadline", function()
    local queue = lull.queue()
    lull.spawn(queue.put, queue, "item")
    lull.spawn(lull.blocking_sleep, 2)
    assert.same({ true, "item" }, { lull.within(1, queue.get, queue) })
  end)

  it("refuses bad arguments", function()
    calls.refuses("#1 to 'within'", lull.within, {}, print)
    calls.refuses("#2 to 'within'", lull.within, 1)
  end)
end)

describe("lull.time", function()
  it("is the system's time", function()
    local before, time = os.time(), lull.time()
    assert.equal("float", math.type(time))
    assert.is_true(before <= time and time < os.time() + 2)
  end)

  it("moves with the clock #virtual", function()
    local start = lull.time()
    assert.near(os.time(), start, 60)
    lull.sleep(86400.5)
    assert.equal(86400.5, lull.time() - start)
  end)
end)
