local command = require "spec.support.command"
local lull = require "lull"
local workers = require "spec.support.workers"

local function kind_of_error(...)
  local ok, err = pcall(...)
  assert.is_false(ok)
  return lull.kind(err), tostring(err)
end

local function count_calls()
  rawset(_G, "calls", (rawget(_G, "calls") or 0) + 1)
  return rawget(_G, "calls")
end

for _, kind in ipairs(workers.kinds) do
  local run = kind.run

  describe("a job in a " .. kind.name, function()
    it("raises its error unchanged", function()
      assert.same({ false, "plain" }, { pcall(run, error, "plain", 0) })
      assert.same({ false, { code = 7 } }, { pcall(run, error, { code = 7 }) })
      assert.same({ false, n = 2 }, table.pack(pcall(run, error)))
      assert.matches("^spec/workers/pools_spec.lua:%d+: here$", (select(
        2,
        pcall(run, function()
          error "here"
        end)
      )))
    end)

    it("keeps the kind of a condition", function()
      local _, timeout = pcall(lull.timeout, 0, lull.sleep, 1)
      assert.equal("timeout", run(lull.kind, timeout))
      assert.same({ "timeout", tostring(timeout) }, { kind_of_error(run, error, timeout) })
    end)

    it("has the worker's stack and the task's printed with its error", function()
      local result = command.script(([[local function deep() error { reason = "x" } end
        local function job() deep() end
        lull.to_%s(job)]]):format(kind.name))
      assert.equal(1, result.code)
      assert.matches(
        "script.lua:1: in function 'deep'.*script.lua:2:.*script.lua:3:",
        result.stderr
      )
    end)

    it("survives its own stack overflow", function()
      local function dive()
        return 1 + dive()
      end
      assert.matches("stack overflow", (select(2, kind_of_error(run, dive))))
    end)

    it("cannot wait, but has coroutines", function()
      for _, call in ipairs { { lull.sleep, 0 }, { lull.run, print }, { run, print } } do
        assert.matches("worker", (select(2, kind_of_error(run, table.unpack(call)))))
      end
      assert.equal(
        5,
        run(function()
          return coroutine.wrap(coroutine.yield)(5)
        end)
      )
    end)

    it("reads the caller's clock", function()
      local before = lull.now()
      local inside = run(function()
        lull.blocking_sleep(0.01)
        return lull.now()
      end)
      assert.is_true(before + 0.01 <= inside and inside <= lull.now())
    end)

    it("holds virtual time to real speed #virtual", function()
      lull.sleep(5000)
      local inside = lull.timeout(600, run, function()
        lull.blocking_sleep(0.03)
        return lull.now()
      end)
      assert.is_true(inside >= 5000.03 and inside < 5600)
    end)

    it("wants a function", function()
      assert.matches(
        ("bad argument #1 to 'to_%s' (function expected, got string)"):format(kind.name),
        select(2, kind_of_error(run, "job")),
        1,
        true
      )
    end)
  end)

  describe("a " .. kind.name .. " pool", function()
    local folder

    before_each(function()
      folder = command.folder()
    end)

    after_each(function()
      local _ <close> = folder
    end)

    -- Returns a task whose job has started, and ends when the file "go" appears.
    local function occupy(pool, name)
      local task = lull.spawn(pool.run, pool, workers.hold, folder / name, folder / "go")
      workers.expect(folder / name)
      return task
    end

    it("checks its options", function()
      for _, options in ipairs { { size = 0 }, { size = 1.5 }, { size = "2" }, { sise = 2 }, 2 } do
        local _, message = kind_of_error(kind.pool, options)
        assert.matches(("bad argument #1 to '%s_pool'"):format(kind.name), message, 1, true)
      end
    end)

    it("runs as many jobs at once as its size, and queues the rest", function()
      local pool <close> = kind.pool { size = 2 }
      local first, second = occupy(pool, "first"), occupy(pool, "second")
      local third = lull.spawn(pool.run, pool, workers.exists, folder / "go")
      lull.sleep(0.02)
      workers.mark(folder / "go", "went")
      assert.same({ "went", "went", true }, { lull.gather(first, second, third) })
    end)

    it("starts queued jobs in order, and while the loop is held", function()
      local pool <close> = kind.pool { size = 1 }
      local tasks = {}
      for index = 1, 50 do
        tasks[index] = lull.spawn(pool.run, pool, count_calls)
      end
      local last = lull.spawn(pool.run, pool, workers.mark, folder / "last")
      lull.sleep(0)
      for _ = 1, 60000 do
        if workers.exists(folder / "last") then break end
        lull.blocking_sleep(0.001)
      end
      assert.is_true(workers.exists(folder / "last"))
      for index, task in ipairs(tasks) do
        assert.equal(index, task:await())
      end
      last:await()
    end)

    it("uses one worker for jobs that come one by one", function()
      local pool <close> = kind.pool { size = 8 }
      for call = 1, 20 do
        assert.equal(call, pool:run(count_calls))
      end
    end)

    it("finishes the jobs that it has taken when it is closed, and takes no more", function()
      local pool = kind.pool { size = 1 }
      local running, queued = occupy(pool, "started"), lull.spawn(pool.run, pool, math.abs, -1)
      lull.sleep(0)
      pool:close()
      pool:close()
      assert.equal("closed", (kind_of_error(pool.run, pool, math.abs, -1)))
      workers.mark(folder / "go", "went")
      assert.same({ "went", 1 }, { lull.gather(running, queued) })
    end)

    it("closes its workers' states when it is closed or collected", function()
      local function keep(path)
        local finalizer = function()
          workers.mark(path)
        end
        rawset(_G, "kept", setmetatable({}, { __gc = finalizer }))
      end
      do
        local pool <close> = kind.pool { size = 1 }
        pool:run(keep, folder / "closed")
      end
      assert.equal("", workers.expect(folder / "closed"))
      kind.pool({ size = 1 }):run(keep, folder / "collected")
      collectgarbage()
      assert.equal("", workers.expect(folder / "collected"))
    end)

    it("never starts a job that was cancelled in the queue", function()
      local pool <close> = kind.pool { size = 1 }
      lull.group(function(group)
        group:spawn(pool.run, pool, workers.hold, folder / "started", folder / "never")
        for _ = 1, 100 do
          group:spawn(pool.run, pool, workers.mark, folder / "ran")
        end
        workers.expect(folder / "started")
        group:cancel()
      end)
      assert.is_false(pool:run(workers.exists, folder / "ran"))
    end)

    it("gives the place of a job that is stuck in C to the next", function()
      local pool <close> = kind.pool { size = 1 }
      local started = folder / "started"
      local stuck = lull.spawn(pool.run, pool, function()
        workers.mark(started)
        lull.blocking_sleep(math.huge)
      end)
      local queued = lull.spawn(pool.run, pool, math.abs, -1)
      workers.expect(started)
      stuck:cancel()
      assert.equal("cancelled", (kind_of_error(stuck.await, stuck)))
      assert.equal(1, queued:await())
    end)

    it("stays sound when jobs are cancelled at any moment", function()
      local pool <close> = kind.pool { size = 2 }
      lull.each({ 1, 2, 3, 4 }, function()
        for round = 1, 25 do
          local ok, result =
            lull.try(lull.timeout, round * round * 1e-5, pool.run, pool, math.abs, -round)
          assert.equal(ok and round or "timeout", ok and result or lull.kind(result))
        end
      end)
      assert.equal(1, pool:run(math.abs, -1))
    end)
  end)
end

describe("lull.cores", function()
  it("is what the system gives this program", function()
    assert.equal(tonumber(command.shell("env -i nproc").stdout), lull.cores)
  end)
end)

describe("the default pools", function()
  it("have their stated sizes, and stats count the threads' jobs", function()
    local result = command.script [[
      local function show()
        local threads = lull.stats().threads
        local extra = threads.size - math.min(32, lull.cores + 4)
        print(extra, threads.size - threads.busy, threads.queued)
      end
      lull.group(function(group)
        for _ = 1, lull.stats().threads.size + 3 do
          group:spawn(lull.to_thread, lull.blocking_sleep, 600)
        end
        lull.sleep(0)
        show()
        local pool <close> = lull.thread_pool { size = 2 }
        show()
        group:cancel()
      end)
      print(lull.stats().threads.busy, lull.stats().threads.queued)
      local jobs, pids, count = {}, {}, 0
      for index = 1, lull.cores * 3 do
        jobs[index] = lull.spawn(lull.to_process, require("spec.support.workers").pid)
      end
      for _, pid in ipairs(lull.gather(jobs)) do
        count, pids[pid] = count + (pids[pid] and 0 or 1), true
      end
      print(count == lull.cores)
    ]]
    assert.equal("0\t0\t3\n2\t2\t3\n0\t0\ntrue\n", result.stdout, result.stderr)
  end)

  it("carry over from one run to the next, and refuse a job outside any", function()
    local result = command.plain_script [[
      local pool = lull.process_pool { size = 1 }
      for _ = 1, 2 do
        print(lull.run(lull.to_thread, math.abs, -1), lull.run(pool.run, pool, math.abs, -2))
      end
      print(pcall(lull.to_thread, print))
    ]]
    assert.matches("^1\t2\n1\t2\nfalse\t.*to_thread.*task", result.stdout)
  end)
end)
