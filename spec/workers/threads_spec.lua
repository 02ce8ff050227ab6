local command = require "spec.support.command"
local lull = require "lull"
local workers = require "spec.support.workers"

local function forever(call, ...)
  while true do
    call(...)
  end
end

local function resume_new(fn, ...)
  coroutine.resume(coroutine.create(fn), ...)
end

-- Each is called with a function that never returns.
local stubborn = {
  ["a loop"] = forever,
  ["a loop around pcall"] = function(spin)
    forever(pcall, forever, xpcall, spin, tostring)
  end,
  ["nested coroutines"] = function(spin)
    forever(resume_new, forever, resume_new, forever, pcall, function()
      coroutine.wrap(spin)()
    end)
  end,
  ["a loop whose message handler loops"] = function(spin)
    xpcall(spin, workers.spin)
  end,
  ["a coroutine with a <close> handler that loops"] = function(spin)
    coroutine.wrap(function()
      local _ <close> = setmetatable({}, { __close = workers.spin })
      spin()
    end)()
  end,
  ["a comparator"] = function(spin)
    table.sort({ 1, 2 }, spin)
  end,
  ["a loop with a <close> handler that loops"] = function(spin)
    local _ <close> = setmetatable({}, { __close = workers.spin })
    spin()
  end,
}

-- Ends a script for either command. The blocking report is off, as a loaded machine sets it off.
local RUN_MAIN = " if lull.current() then main() else lull.run({ slow = 0 }, main) end"

describe("cancelling a thread's job", function()
  for name, run_on in pairs(stubborn) do
    it("stops " .. name, function()
      local folder <close> = command.folder()
      local started, ended = folder / "started", folder / "ended"
      local task = lull.spawn(lull.to_thread, function()
        local finalizer = function()
          workers.mark(ended)
        end
        rawset(_G, "witness", setmetatable({}, { __gc = finalizer }))
        run_on(function()
          workers.mark(started)
          workers.spin()
        end)
      end)
      workers.expect(started)
      task:cancel()
      assert.equal("cancelled", lull.kind(select(2, pcall(task.await, task))))
      assert.equal("", workers.expect(ended))
    end)
  end

  it("leaves the results with a task that had them already", function()
    local folder <close> = command.folder()
    local pool <close> = lull.thread_pool { size = 1 }
    local first = lull.spawn(pool.run, pool, math.abs, -1)
    local second = lull.spawn(pool.run, pool, workers.mark, folder / "done")
    lull.sleep(0)
    while not workers.exists(folder / "done") do
      lull.blocking_sleep(0.001)
    end
    lull.sleep(0)
    first:cancel()
    assert.equal(1, first:await())
    second:await()
  end)
end)

describe("a thread that is stuck in C", function()
  local stuck = [[
    local workers, started = require "spec.support.workers", arg[0] .. ".started"
    local function main()
      lull.spawn({ daemon = true }, lull.to_thread, function()
        workers.mark(started)
        lull.blocking_sleep(1000)
      end)
      workers.expect(started)
      print "leaving"
      %s
    end]] .. RUN_MAIN

  for _, runner in ipairs { "script", "plain_script" } do
    it("does not hold up the end of a " .. runner, function()
      for ending, code in pairs { [""] = 0, ["os.exit(3)"] = 3, ["lull.exit(4)"] = 4 } do
        local result = command[runner](stuck:format(ending), "--slow", 0)
        assert.same({ code = code, stdout = "leaving\n", stderr = "" }, result)
      end
    end)
  end
end)

describe("a program that a thread's job starts", function()
  it("has the signal mask that it would have had from the loop", function()
    local function mask()
      local pipe <close> = assert(io.popen "exec grep SigBlk /proc/self/status")
      return pipe:read "a"
    end
    assert.equal(mask(), lull.to_thread(mask))
  end)
end)

describe("a job that is blocked on a read", function()
  -- Its input is a FIFO that the script itself keeps open. The read has begun once the job has
  -- taken more than a FIFO holds.
  local blocked = [[
    local lull, fifo = require "lull", os.getenv "FIFO"
    local function main()
      lull.spawn({ daemon = true }, lull.to_thread, function() %s end)
      assert(require("lull.fs").write(fifo, ("x"):rep(1 << 21)))
      io.write "leaving"
      %s
    end]] .. RUN_MAIN

  for _, read in ipairs {
    "io.read(1 << 22)",
    "io.lines(fifo, 1 << 22)()",
    "io.input(fifo):read(1 << 22)",
  } do
    it("in " .. read .. " does not hold up the program's end", function()
      local folder <close> = command.folder()
      local line = 'export FIFO=%s; test -p "$FIFO" || mkfifo "$FIFO"; exec %s -e %s <>"$FIFO"'
      for _, program in ipairs { command.quote(command.lull) .. " --slow 0", "lua5.4" } do
        for ending, code in pairs { [""] = 0, ["os.exit(3)"] = 3, ["os.exit(4, true)"] = 4 } do
          local result = command.shell(
            line:format(
              command.quote(folder / "fifo"),
              program,
              command.quote(blocked:format(read, ending))
            )
          )
          assert.same({ code = code, stdout = "leaving", stderr = "" }, result)
        end
      end
    end)
  end

  it("does not hold up io.popen elsewhere", function()
    local result = command.script [[
      local workers, fifo = require "spec.support.workers", arg[0] .. ".fifo"
      assert(os.execute("mkfifo " .. fifo))
      local function read_with(open, name)
        local file <close> = assert(open(name))
        return file:read "a"
      end
      for open, name in pairs { [io.popen] = "cat " .. fifo, [io.open] = fifo } do
        local reader = lull.spawn(lull.to_thread, read_with, open, name)
        lull.sleep(0)
        local writer = assert(io.open(fifo, "w"))
        lull.sleep(0.05)
        assert(writer:write(read_with(io.popen, "echo through")):close())
        io.write(reader:await())
      end
    ]]
    assert.same({ 0, "through\nthrough\n" }, { result.code, result.stdout })
  end)
end)
