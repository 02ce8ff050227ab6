local command = require "spec.support.command"

describe("the benchmark of planted faults", function()
  for _, name in ipairs { "lock_order", "late_start", "short_read", "double_retry" } do
    it("finds and shrinks " .. name .. ", and passes its twin", function()
      local result = command.run { command.lull, "scripts/bench/search.lua", "10", name }
      assert.equal(0, result.code, result.stdout .. result.stderr)
      assert.matches(name .. ".* met\n", result.stdout)
    end)
  end
end)

describe("double_charge.lua", function()
  local function run(...)
    return command.run { command.lull, "--simulate", ... }
  end
  local path = "scripts/examples/double_charge.lua"

  it("is right in the plain run", function()
    assert.same({ code = 0, stdout = "the customer was charged 30\n", stderr = "" }, run(path))
  end)

  it("is exposed by one late packet, which is no harm to its cure", function()
    local found = run("--explore", "1000", path).stderr
    assert.matches("it takes 1 departure[^\n]*\n  1. the [^\n]* took ", found)
    assert.matches("charged 60, not 30", command.shell(found:match "just that:\n(.*)").stderr)
    assert.equal(0, run("--explore", found:match "seed (%d+) of", path, "cured").code)
  end)
end)
