local calls = require "spec.support.calls"
local command = require "spec.support.command"
local lull = require "lull"

-- The pauses between the calls of a function that always fails.
local function pauses_of(options)
  local pauses, latest = {}, nil
  lull.retry(options, function()
    pauses[#pauses + 1] = latest and lull.now() - latest
    latest = lull.now()
    return nil, "no"
  end)
  return pauses
end

local function check_pauses(wanted, pauses)
  assert.equal(#wanted, #pauses)
  for index, pause in ipairs(pauses) do
    assert.is_true(pause >= 0.75 * wanted[index] and pause <= wanted[index] + 1e-8, pause)
  end
end

describe("lull.retry #virtual", function()
  it("passes the arguments in and all results out, after either sort of failure", function()
    local count = 0
    local results = table.pack(lull.retry(function(...)
      count = count + 1
      if count == 1 then error "first" end
      if count == 2 then return nil, "second" end
      return ...
    end, 1, nil, 3, nil))
    assert.same({ 1, nil, 3, nil, n = 4 }, results)
  end)

  it("takes false, a bare nil and no result for success", function()
    for _, results in ipairs { table.pack(), table.pack(nil), table.pack(false, "no") } do
      assert.same(results, table.pack(lull.retry(table.unpack, results, 1, results.n)))
    end
    assert.equal(0, lull.now())
  end)

  it("passes the last failure on as it came, with no pause after it", function()
    local problem, latest = {}, nil
    assert.equal(problem, select(2, pcall(lull.retry, error, problem)))
    local results = table.pack(lull.retry(function()
      latest = lull.now()
      return nil, "no", "ECODE", 4
    end))
    assert.same({ nil, "no", "ECODE", 4, n = 4 }, results)
    assert.equal(latest, lull.now())
  end)

  it("doubles its pauses up to the longest", function()
    check_pauses({ 0.1, 0.2 }, pauses_of {})
    check_pauses({}, pauses_of { attempts = 1 })
    check_pauses({ 1, 2, 4, 5, 5 }, pauses_of { attempts = 6, delay = 1, max_delay = 5 })
    check_pauses({ 2 }, pauses_of { attempts = 2, delay = 9, max_delay = 2 })
    check_pauses({ 1000 }, { pauses_of({ attempts = 1100, delay = 1 })[1099] })
  end)

  it("spreads the pauses of tasks that failed together", function()
    local one, other = lull.gather(lull.spawn(pauses_of, {}), lull.spawn(pauses_of, {}))
    assert.are_not.same(one, other)
  end)

  it("leaves the sequence of math.random alone", function()
    math.randomseed(7)
    local expected = math.random(0)
    math.randomseed(7)
    pauses_of {}
    assert.equal(expected, math.random(0))
  end)

  it("asks `when` about each failure", function()
    local asked, problem = {}, { code = "EBUSY" }
    local function when(err, code)
      asked[#asked + 1] = { err, code }
      return code ~= "ENOENT"
    end
    local _, message = lull.retry({ attempts = math.huge, when = when }, function()
      if #asked == 0 then error(problem) end
      return nil, "gone", "ENOENT"
    end)
    assert.equal("gone", message)
    assert.same({ { problem, "EBUSY" }, { "gone", "ENOENT" } }, asked)
  end)

  it("retries a timeout inside it, and ends at one around it", function()
    local count = 0
    assert.is_false(lull.within(5, lull.retry, { attempts = 9, delay = 0 }, function()
      count = count + 1
      lull.timeout(2, lull.sleep, 60)
    end))
    assert.same({ 3, 5 }, { count, lull.now() })
  end)

  it("is cancelled in a pause", function()
    assert.is_false(lull.within(1, lull.retry, { delay = 60 }, error, "no"))
    assert.equal(1, lull.now())
  end)

  it("does not retry the cancellation of a task that it awaits", function()
    local task = lull.spawn(lull.sleep, 1)
    task:cancel()
    assert.equal("cancelled", lull.kind(select(2, pcall(lull.retry, task.await, task))))
    assert.equal(0, lull.now())
  end)

  it("does not lose an error that is raised while it is being cancelled", function()
    local _, problem = pcall(lull.timeout, 1, lull.retry, function()
      pcall(lull.sleep, 2)
      error("cleanup failed", 0)
    end)
    assert.equal("cleanup failed", problem)
  end)

  it("refuses bad arguments", function()
    calls.refuses("#1 to 'retry' (function expected, got nil)", lull.retry)
    calls.refuses("#2 to 'retry' (function expected, got number)", lull.retry, {}, 1)
    calls.refuses("unknown option 'tries'", lull.retry, { tries = 1 }, print)
    for _, attempts in ipairs { 0, 1.5, 0 / 0 } do
      calls.refuses("'attempts'", lull.retry, { attempts = attempts }, print)
    end
    calls.refuses("'delay'", lull.retry, { delay = -1 }, print)
    calls.refuses("'max_delay'", lull.retry, { max_delay = 0 / 0 }, print)
  end)
end)

describe("lull.retry in a script", function()
  it("reports an error with the stack at which it was raised", function()
    for _, options in ipairs { "{ attempts = 1 }", "{ when = function() end }" } do
      local source = "local function deep()\nerror {} end\nlull.retry(%s, function() deep() end)"
      assert.matches(
        "script.lua:2: in function 'deep'",
        command.script(source:format(options)).stderr
      )
    end
  end)

  it("pauses alike under one seed, and differently under another", function()
    local function run(seed)
      local source = "pcall(lull.retry, error) print(lull.now())"
      return command.script(source, "--virtual-time", "--seed", seed).stdout
    end
    assert.equal(run(1), run(1))
    assert.are_not.equal(run(1), run(2))
  end)

  it("works, like the other calls that load late, after the globals are gone", function()
    local result = command.script(
      [[local G, print, next = _G, print, next
      for name in next, G do G[name] = nil end
      print(lull.retry(function() return 1 end), lull.every(1)(), lull.rate_limit(1):try_acquire(),
        lull.batches({ 2 }, 1)()[1], lull.wait)]],
      "--virtual-time"
    )
    assert.same({ code = 0, stdout = "1\t1\ttrue\t2\tnil\n", stderr = "" }, result)
  end)
end)
