-- Jobs that nobody waits for any more.
local command = require "spec.support.command"
local core = require "spec.support.core"
local workers = require "spec.support.workers"

-- Runs `source`, which has `workers`, a `path` to use, and a queue of the `reports`.
local function run(source)
  return command.script([[
    local workers, path, reports = require "spec.support.workers", arg[0] .. ".x", lull.queue()
    lull.on_report(function(report) reports:put(report) end)
  ]] .. source, "--slow", 0)
end

local function prints(expected, source)
  assert.same({ code = 0, stdout = expected .. "\n", stderr = "" }, run(source))
end

describe("a cancelled job's error", function()
  for _, kind in ipairs(workers.kinds) do
    it("is reported if the " .. kind.name .. " had raised it already", function()
      prints("failure\t7\t0", ("local pool = lull.%s_pool { size = 1 }"):format(kind.name) .. [[
          local task = lull.spawn(pool.run, pool, function()
            workers.expect(path)
            error { n = 7 }
          end)
          lull.spawn(pool.run, pool, workers.mark, path .. "next")
          lull.sleep(0)
          workers.mark(path)
          while not workers.exists(path .. "next") do lull.blocking_sleep(0.002) end
          task:cancel()
          local report = reports:get()
          print(report.kind, report.error.n, #reports)]])
    end)

    it("is not made up when the " .. kind.name .. " is merely stopped", function()
      prints("0", ("local run = lull.to_%s"):format(kind.name) .. [[
          local task = lull.spawn(run, function() workers.mark(path) workers.spin() end)
          workers.expect(path)
          task:cancel()
          lull.try(lull.timeout, 1e-6, run, workers.spin)
          lull.sleep(0.2)
          print(#reports)]])
    end)
  end

  it("is reported if it comes out of the C call that the job was left in", function()
    local result = run [[
      os.execute("mkfifo " .. path)
      local task = lull.spawn(lull.to_thread, dofile, path)
      lull.sleep(0)
      local pipe = io.open(path, "w")
      task:cancel()
      pipe:write "local local"
      pipe:close()
      print(lull.timeout(60, reports.get, reports).text)]]
    core.contains(result.stdout, "script.lua.x:1:", "had been cancelled")
  end)

  it("is reported if the job was stopped in the cleanup after it", function()
    prints(
      "real",
      [[local task = lull.spawn(lull.to_thread, function()
        local function clean_up() workers.mark(path) workers.spin() end
        local _ <close> = setmetatable({}, { __close = clean_up })
        error("real", 0)
      end)
      workers.expect(path)
      task:cancel()
      print(lull.timeout(60, reports.get, reports).error)]]
    )
  end)

  it("is printed if it comes after the run", function()
    local result = command.plain_script [[
      local path, pipe = arg[0] .. ".x"
      os.execute("mkfifo " .. path)
      lull.run({ slow = 0 }, function()
        local task = lull.spawn(lull.to_thread, dofile, path)
        lull.sleep(0)
        pipe = io.open(path, "w")
        task:cancel()
      end)
      local function count_threads()
        local status <close> = io.open "/proc/self/status"
        return tonumber(status:read "a":match "Threads:%s*(%d+)")
      end
      local before = count_threads()
      pipe:write "local local"
      pipe:close()
      while count_threads() == before do lull.blocking_sleep(0.002) end]]
    core.contains(result.stderr, "script.lua.x:1:")
  end)
end)

describe("cancelled jobs that are stuck in C", function()
  it("hold a bounded number of threads, are reported, and then let the pool go on", function()
    prints(
      "33\nstuck\ttrue\nserved",
      [[local pool = lull.thread_pool { size = 1 }
      os.execute("mkfifo " .. path)
      local stuck = 0
      for number = 1, 40 do
        local task = lull.spawn(pool.run, pool, function()
          os.execute(("touch %s%d; exec 3<%s"):format(path, number, path))
        end)
        lull.sleep(0)
        if lull.stats().threads.busy == 1 then
          workers.expect(path .. number)
          stuck = stuck + 1
        end
        task:cancel()
      end
      print(stuck)
      local task = lull.spawn(pool.run, pool, tostring, "served")
      local report = lull.timeout(60, reports.get, reports)
      print(report.kind, report.text:find "stuck in C" ~= nil)
      local _ <close> = io.open(path, "r+")
      print(task:await())]]
    )
  end)
end)
