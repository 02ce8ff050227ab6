local command = require "spec.support.command"
local process = require "lull.process"
local workers = require "spec.support.workers"

describe("the scenario async_storage", function()
  it("reads and queries while its heartbeat goes on", function()
    local result = command.run { command.lull, "scripts/scenarios/async_storage.lua" }
    assert.equal(0, result.code, result.stderr)
    local ticks = tonumber(result.stdout:match "(%d+) ticks")
    assert.is_true(ticks > 0)
    local expected = "file: read 128 MiB\nquery: the sum is 4500001500000\nheartbeat: N\n"
    assert.equal(expected, (result.stdout:gsub("%d+ ticks, %d+ missed", "N")))
  end)
end)

describe("the example job_runner", function()
  local function words(...)
    return { command.lull, "--slow", 0, "scripts/examples/job_runner.lua", ... }
  end

  it("labels both outputs of each job", function()
    local result = command.run(words("-j", 1, "echo a; echo b >&2", "printf 'c d'"))
    assert.same({ code = 0, stdout = "[1] a\n[1] b\n[2] c d\n", stderr = "" }, result)
  end)

  it("breaks a line that is longer than its limit", function()
    local result = command.run(words [[head -c 70000 /dev/zero | tr '\0' x]])
    assert.equal(0, result.code, result.stderr)
    assert.is_true(result.stdout == ("[1] %s\n[1] %s\n"):format(("x"):rep(65536), ("x"):rep(4464)))
  end)

  it("prints output as it comes, and stops the other jobs at the first failure", function()
    local folder <close> = command.folder()
    local jobs = {
      "sleep 100 & echo $!; wait",
      ("until test -e %s; do sleep 0.01; done; exit 7"):format(command.quote(folder / "fail")),
      "echo never",
    }
    local options = { stdout = "pipe", stderr = "pipe" }
    local child <close> = assert(process.spawn(words("-j", 2, table.unpack(jobs)), options))
    local pid = child.stdout:read_line():match "^%[1%] (%d+)$"
    command.write_file(folder / "fail", "")
    assert.equal("", child.stdout:read_all())
    assert.equal("job 2 failed with code 7: " .. jobs[2] .. "\n", child.stderr:read_all())
    assert.equal(7, child:wait().code)
    assert.is_true(workers.is_dead(pid))
  end)

  it("stops its jobs when it is interrupted", function()
    local options = { stdout = "pipe", stderr = "null" }
    local child <close> = assert(process.spawn(words "sleep 100 & echo $!; wait", options))
    local pid = child.stdout:read_line():match "%d+$"
    child:kill "SIGINT"
    assert.equal(130, child:wait().code)
    assert.is_true(workers.is_dead(pid))
  end)

  it("explains its usage", function()
    for _, bad in ipairs { {}, { "-j" }, { "-j", "0", "true" }, { "-j", "x", "true" } } do
      local result = command.run(words(table.unpack(bad)))
      assert.equal(2, result.code)
      assert.matches("^usage:", result.stderr)
    end
  end)
end)
