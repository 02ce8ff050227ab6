local command = require "spec.support.command"
local lull = require "lull"

-- Returns what the code prints. No report is wanted: lag does not depend on one.
local function printed(source)
  local result = command.script(source, "--virtual-time", "--slow", "0")
  assert.equal("", result.stderr)
  return result.stdout
end

local MAKE_LATE = [[
  local function make_a_timer_late(seconds)
    local sleeper = lull.spawn(lull.sleep, 0.001)
    lull.sleep(0)
    lull.blocking_sleep(0.001 + seconds)
    sleeper:await()
  end
  local function show(...)
    local lag, values = lull.stats().lag, {}
    for index, key in ipairs { ... } do values[index] = ("%.3f"):format(lag[key]) end
    print(table.concat(values, " "))
  end ]]

describe("lull.stats #virtual", function()
  it("counts tasks, timers and switches", function()
    local before = lull.stats()
    local tasks = { lull.spawn(lull.sleep, 1), lull.spawn(lull.sleep, 2) }
    lull.sleep(0)
    local during = lull.stats()
    assert.equal(before.tasks + 2, during.tasks)
    assert.equal(before.timers + 2, during.timers)
    assert.equal(before.switches + 3, during.switches)
    lull.gather(tasks)
    assert.equal(before.tasks, lull.stats().tasks)
    assert.equal(before.timers, lull.stats().timers)
  end)

  it("has every field, at zero, outside a loop", function()
    local result = command.plain_script [[
      lull.run(lull.sleep, 0.001)
      local s = lull.stats()
      print(s.tasks, s.switches, s.timers, s.blocked, s.threads.busy, s.threads.queued)
      print(s.lag.last, s.lag.max, s.lag.p50, s.lag.p99, math.type(s.threads.size))]]
    assert.equal("0\t0\t0\t0\t0\t0\n0.0\t0.0\t0.0\t0.0\tinteger\n", result.stdout)
  end)

  it("shows no lag when all is on time, or a lone task blocks", function()
    assert.equal(
      "0.000 0.000 0.000 0.000\n",
      printed(MAKE_LATE .. [[
      lull.gather(function() lull.sleep(1) end, function() lull.sleep(1) end)
      lull.blocking_sleep(5)
      lull.sleep(1)
      show("last", "max", "p50", "p99")]])
    )
  end)

  it("shows the latest and the worst lag", function()
    assert.equal(
      "0.250 2.000\n",
      printed(MAKE_LATE .. [[
      make_a_timer_late(2)
      make_a_timer_late(0.25)
      show("last", "max")]])
    )
  end)

  it("counts the wait of a task behind another whose timer was due with it", function()
    assert.equal(
      "3.000\n",
      printed(MAKE_LATE .. [[
      lull.spawn(function() lull.sleep(1) lull.blocking_sleep(3) end)
      lull.spawn(function() lull.sleep(1) show "max" end)]])
    )
  end)

  it("counts the wait of a ready task in real time, with the report off", function()
    local source = [[
      lull.sleep(0.02)
      lull.spawn(function() lull.sleep(0.02) os.execute "sleep 0.05" end)
      lull.spawn(function() lull.sleep(0.02) print(lull.stats().lag.max >= 0.04) end)
      lull.sleep(0)
      lull.blocking_sleep(0.02)]]
    assert.equal("true\n", command.script(source, "--slow", "0").stdout)
  end)

  it("gives percentiles to within a sixteenth", function()
    local p50, p99 = printed(MAKE_LATE .. [[
      for late = 1, 200 do make_a_timer_late(late / 1000) end
      show("p50", "p99")]]):match "(%S+) (%S+)"
    assert.is_true(tonumber(p50) >= 0.1 and tonumber(p50) <= 0.1 * 17 / 16, p50)
    assert.is_true(tonumber(p99) >= 0.198 and tonumber(p99) <= 0.2, p99)
  end)

  it("forgets lag after 60 s", function()
    assert.equal(
      "2.000\n0.000\n",
      printed(MAKE_LATE .. [[
      make_a_timer_late(2)
      lull.sleep(60)
      show "max"
      lull.sleep(1)
      show "max"]])
    )
  end)

  it("takes a lag of years", function()
    assert.equal(
      "100000000.000 100000000.000\n",
      printed(MAKE_LATE .. [[
      make_a_timer_late(1e8)
      show("max", "p99")]])
    )
  end)
end)
