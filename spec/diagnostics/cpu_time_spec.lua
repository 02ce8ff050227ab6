local command = require "spec.support.command"

-- `burn` counts processor time, so the load on the machine does not change what it uses.
local BURN = [[local function burn(seconds)
  local finish = os.clock() + seconds
  while os.clock() < finish do end
end ]]

local function numbers(source)
  local result = command.script(BURN .. source, "--slow", "0")
  assert.same({ 0, "" }, { result.code, result.stderr })
  local found = {}
  for word in result.stdout:gmatch "%S+" do
    found[#found + 1] = tonumber(word)
  end
  return table.unpack(found)
end

describe("task:cpu_time", function()
  it("counts what a task computes, but not its waits, its blocking or its children", function()
    local unstarted, busy, sleeper, blocker, parent = numbers [[
      local busy = lull.spawn(burn, 0.1)
      print(busy:cpu_time())
      local tasks = { busy, lull.spawn(lull.sleep, 0.1), lull.spawn(lull.blocking_sleep, 0.1) }
      tasks[4] = lull.spawn(function() lull.spawn(burn, 0.1):await() end)
      lull.gather(tasks)
      for _, task in ipairs(tasks) do print(task:cpu_time()) end]]
    assert.equal(0, unstarted)
    assert.near(0.1, busy, 0.03)
    assert.is_true(math.max(sleeper, blocker, parent) < 0.02)
  end)

  it("includes the step that is running", function()
    assert.near(
      0.1,
      numbers [[
      local before = lull.current():cpu_time()
      burn(0.1)
      print(lull.current():cpu_time() - before)]],
      0.03
    )
  end)

  it("counts short steps between long sleeps", function()
    assert.near(
      0.04,
      numbers [[
      local task = lull.spawn(function() for _ = 1, 20 do burn(0.002) lull.sleep(0.025) end end)
      task:await()
      print(task:cpu_time())]],
      0.015
    )
  end)

  it("is fair to steps that are too many to time", function()
    local light, heavy, all = numbers [[
      local start = os.clock()
      local function work(rounds)
        for _ = 1, 50000 do -- no system call, where a busy machine would stop both tasks alike
          for _ = 1, rounds do end
          lull.sleep(0)
        end
      end
      local light, heavy = lull.spawn(work, 1000), lull.spawn(work, 4000)
      lull.gather(light, heavy)
      print(light:cpu_time(), heavy:cpu_time(), os.clock() - start)]]
    assert.near(0.8, heavy / (light + heavy), 0.18)
    assert.is_true(light + heavy > 0.6 * all and light + heavy <= all, light + heavy)
  end)
end)
