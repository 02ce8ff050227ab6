local command = require "spec.support.command"

local HIDDEN = "scripts/scenarios/hidden_blocking.lua"
local LAG = "scripts/scenarios/lag_monitor.lua"

local function run(...)
  local result = command.run { command.lull, ... }
  assert.equal(0, result.code, result.stderr)
  return result
end

local function check_warning(stderr)
  local before = command.read_file(HIDDEN):match "^(.-)lull%.blocking_sleep"
  local line = select(2, before:gsub("\n", "")) + 1
  assert.matches(("hidden_blocking.lua:%d: warning: task 'alpha' .*blocked"):format(line), stderr)
  assert.matches("kept waiting: task 'beta'", stderr)
  assert.not_matches("task 'beta' blocked", stderr)
end

describe("the scenario hidden_blocking", function()
  it("runs its jobs in turn in virtual time, and names the line in the helper", function()
    local result = run("--virtual-time", HIDDEN)
    assert.equal(
      "alpha start t=0\nalpha finish t=2\nbeta start t=2\nbeta finish t=4\n",
      result.stdout
    )
    check_warning(result.stderr)
  end)

  it("does the same in real time, and no earlier", function()
    local result = run(HIDDEN)
    local lines =
      "^alpha start t=%d+\nalpha finish t=(%d+)\nbeta start t=%d+\nbeta finish t=(%d+)\n$"
    local alpha, beta = result.stdout:match(lines)
    assert.is_true(tonumber(alpha) >= 2 and tonumber(beta) >= 4, result.stdout)
    check_warning(result.stderr)
  end)
end)

describe("the scenario lag_monitor", function()
  it("finds the same lag by both means in virtual time", function()
    assert.equal(
      "woke 0.0 s late\nwoke 0.3 s late\nwoke 0.0 s late\nwoke 0.6 s late\n"
        .. "worst lag by the monitor: 0.6 s\nworst lag by lull.stats: 0.6 s\n",
      run("--virtual-time", LAG).stdout
    )
  end)

  -- A block of 0.8 s makes a sleep of 0.5 s late by 0.3 s or more, wherever it falls.
  it("finds lag by both means in real time", function()
    local by_monitor, by_stats = run(LAG).stdout:match "monitor: (%S+) s\n.*stats: (%S+) s\n$"
    assert.is_true(tonumber(by_monitor) >= 0.3 and tonumber(by_stats) >= 0.3)
  end)
end)
