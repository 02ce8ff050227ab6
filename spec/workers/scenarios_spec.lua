local command = require "spec.support.command"

local function output_of(name)
  local result = command.run { command.lull, "scripts/scenarios/" .. name .. ".lua" }
  assert.equal(0, result.code, result.stderr)
  return result.stdout
end

describe("the scenario", function()
  it("cpu_bound overlaps its jobs only in threads", function()
    local start = "on the loop\nalpha started\nalpha finished\nbeta started\nbeta finished\n"
      .. "in threads\nalpha started\nbeta started\n"
    local endings = {
      [start .. "alpha finished\nbeta finished\n"] = true,
      [start .. "beta finished\nalpha finished\n"] = true,
    }
    local output = output_of "cpu_bound"
    assert.is_true(endings[output], output)
  end)

  -- A loaded machine may add ticks and seconds, and can take none away.
  it("to_thread ticks while it parses", function()
    local output = output_of "to_thread"
    assert.matches("^tick 1\ntick 2\ntick 3\n[tick %d\n]*parsed at t=%d+\n$", output)
    assert.is_true(tonumber(output:match "t=(%d+)") >= 3)
  end)

  it("pool_limit queues its jobs beside a living loop", function()
    local slowest, ticks = output_of("pool_limit"):match(
      "^jobs done: 1000\nmost threads busy: 4\nslowest job: ([%d.]+) s\nticks seen: (%d+)\n$"
    )
    assert.is_true(tonumber(slowest) > 0 and tonumber(ticks) > 0)
  end)

  it("process_pool counts primes", function()
    assert.matches(
      "^primes up to 400000: 33860\nprimes up to 350000: 29977\n"
        .. "primes up to 300000: 25997\nprimes up to 250000: 22044\n"
        .. "one worker: [%d.]+ s\na pool of %d+: [%d.]+ s\n"
        .. "speed%-up: [%d.]+\nticks seen: [1-9]%d*\n$",
      output_of "process_pool"
    )
  end)
end)
