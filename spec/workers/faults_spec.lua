local command = require "spec.support.command"
local skip = require "spec.support.skip"
local workers = require "spec.support.workers"

local function run_limited(limits, source)
  local line = "%s; exec %s -e %s"
  source = 'local lull = require "lull" ' .. source
  return command.shell(line:format(limits, command.quote(command.lull), command.quote(source)))
end

local it_without_sanitizer = skip.under("sanitizer", "it cannot start within these limits")

for _, kind in ipairs(workers.kinds) do
  describe("a " .. kind.name .. " pool", function()
    local prelude = ("local pool = lull.%s_pool { size = 100 } "):format(kind.name)

    it_without_sanitizer("fails only the jobs whose thread cannot be started", function()
      -- With an arena for each thread, malloc would race the stacks for the same address space.
      local limits = "export MALLOC_ARENA_MAX=1; ulimit -s 65536 -v 600000"
      local result = run_limited(limits, prelude .. [[
        local jobs, done, refusal = {}, 0, nil
        for index = 1, 20 do
          jobs[index] = function() pool:run(lull.blocking_sleep, 0.2) end
        end
        for _, outcome in ipairs(lull.gather_settled(jobs)) do
          if outcome.ok then done = done + 1 else refusal = refusal or outcome.error end
        end
        print(done > 0, lull.kind(refusal), refusal)
        print(pool:run(math.abs, -1))]])
      assert.matches(
        "^true\tworker\tcannot start a worker " .. kind.name .. ": .*\n1\n$",
        result.stdout
      )
      assert.equal(0, result.code)
    end)

    it_without_sanitizer("fails a job that runs out of memory, and goes on", function()
      local result = run_limited("ulimit -v 300000", prelude .. [[
        print(pcall(pool.run, pool, function()
          local hoard = {}
          while true do hoard[#hoard + 1] = ("x"):rep(100000) end
        end))
        print(pool:run(function() return #("x"):rep(10000000) end))]])
      assert.equal("false\tnot enough memory\n10000000\n", result.stdout, result.stderr)
    end)

    it_without_sanitizer("fails a job whose results do not fit, and goes on", function()
      local result = run_limited("ulimit -v 300000", prelude .. [[
        local ok, err = pcall(pool.run, pool, function()
          local hoard = {}
          pcall(function()
            while true do hoard[#hoard + 1] = ("x"):rep(100000) .. #hoard end
          end)
          return hoard
        end)
        print(ok, tostring(err):match "not enough memory")
        print(pool:run(math.abs, -1))]])
      assert.equal("false\tnot enough memory\n1\n", result.stdout, result.stderr)
    end)
  end)
end

describe("a process pool", function()
  it_without_sanitizer("fails a job for which there is no descriptor, and goes on", function()
    local result = run_limited(
      "ulimit -n 64",
      [[
      local files = {}
      repeat
        local file = io.open "/dev/null"
        files[#files + 1] = file
      until not file
      repeat
        local ok, err = pcall(lull.to_process, math.abs, -1)
        print(lull.kind(err), err)
        table.remove(files):close()
      until ok]]
    )
    assert.matches(
      "^worker\tcannot start a worker process: Too many open files\n.*nil\t1\n$",
      result.stdout
    )
  end)
end)
