local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"

local function plain_output(source)
  local result = command.plain_script(source)
  assert.equal(0, result.code, result.stderr)
  return result.stdout
end

describe("run inside a task #virtual", function()
  it("passes arguments and results, and waits for every task spawned under it", function()
    local outside = lull.spawn(lull.sleep, 10)
    local results = table.pack(lull.run(function(...)
      lull.spawn(function()
        lull.sleep(1)
        lull.spawn(lull.sleep, 2)
      end)
      return ...
    end, "a", nil))
    assert.same({ "a", n = 2 }, results)
    assert.same({ 3, "pending" }, { lull.now(), outside:status() })
    outside:cancel()
  end)

  it("cancels those tasks after an error, and raises it when they have ended", function()
    local err = core.raised(lull.run, function()
      lull.spawn(core.cleans_up_in(2))
      core.fails_after(1, "boom")()
    end)
    assert.same({ "boom", 3 }, { err, lull.now() })
  end)

  it("passes an outer cancellation on to those tasks", function()
    local kind = core.kind_raised(lull.timeout, 1, lull.run, lull.spawn, core.cleans_up_in(2))
    assert.same({ "timeout", 3 }, { kind, lull.now() })
  end)

  it("raises when its main task is cancelled", function()
    local kind = core.kind_raised(lull.run, function()
      lull.spawn(core.forever)
      lull.current():cancel()
      lull.sleep(1)
    end)
    assert.equal("cancelled", kind)
  end)
end)

describe("run in plain Lua", function()
  it("starts a loop as often as it is called, each with a clock from 0", function()
    local stdout = plain_output [[
      local virtual = { virtual_time = true }
      local function nap(seconds) lull.sleep(seconds) return lull.now(), nil end
      print(lull.run(virtual, nap, 3600))
      print(pcall(lull.run, error, "boom"))
      print(lull.run(virtual, nap, 60))
      print(lull.run(nap, 0.001) >= 0.001)
      print(coroutine.wrap(lull.run)(virtual, nap, 1))
      print(lull.current())]]
    assert.equal("3600.0\tnil\nfalse\tboom\n60.0\tnil\ntrue\n1.0\tnil\nnil\n", stdout)
  end)

  it("uses objects that were made before it, or in an earlier run", function()
    local stdout = plain_output [[
      local queue, lock, event, future = lull.queue(), lull.lock(), lull.event(), lull.future()
      local numbers = lull.generator(function()
        for number = 1, 2 do lull.sleep(0) coroutine.yield(number) end
      end)
      queue:try_put "a" queue:try_put "b" event:set() future:resolve "f"
      local task = lull.run(lull.spawn, string.upper, "t")
      for _ = 1, 2 do
        lull.run(function()
          local _ <close> = lock:acquire()
          event:wait()
          print(queue:get(), numbers(), future:await(), task:await())
        end)
      end]]
    assert.equal("a\t1\tf\tT\nb\t2\tf\tT\n", stdout)
  end)

  it("behaves as it does under the command", function()
    local source = [[
      print(lull.run(function() lull.spawn(print, "spawned") return "result" end))
      print(pcall(lull.run, lull.spawn, error, "unawaited"))
      print(lull.kind(select(2, pcall(lull.run, lull.event().wait, lull.event()))))
      lull.run(print, "again")]]
    local expected = "spawned\nresult\nfalse\tunawaited\ndeadlock\nagain\n"
    assert.equal(expected, plain_output(source))
    assert.equal(expected, (core.script(0, source)))
  end)

  it("needs no standard descriptor to be open, as the command does not", function()
    for _, program in ipairs { "lua5.4", command.lull } do
      local line = "%s -l lull -e 'lull.run(lull.sleep, 0.001)' <&- >&- 2>&-"
      assert.equal(0, command.shell(line:format(command.quote(program))).code, program)
    end
  end)

  it("shows the failing task's stack when nothing catches the error", function()
    local result = command.plain_script [[local function explode() error "boom" end
      lull.run(lull.gather, function() explode() end)]]
    assert.equal(1, result.code)
    core.contains(result.stderr, "script.lua:1: boom", "in function 'explode'")
  end)
end)

-- The blocking report is off, so that a loaded machine adds nothing to stderr.
local hosts = {
  ["the command"] = function(source)
    return command.script(source, "--slow", "0")
  end,
  ["plain Lua"] = function(source)
    return command.plain_script((source:gsub("^lull.run%(", "%0{ slow = 0 }, ")))
  end,
}

for host, run in pairs(hosts) do
  describe("under " .. host, function()
    local function ending_with(statement)
      return run(([[lull.run(function()
        for _, daemon in ipairs { false, true } do
          lull.spawn({ daemon = daemon }, function()
            local _ <close> = lull.defer(function() lull.sleep(0.001) io.write "cleaned " end)
            lull.sleep(math.huge)
          end)
        end
        lull.sleep(0)
        io.write "buffered "
        %s
        io.write "went on "
      end)
      io.write "after the run "]]):format(statement))
    end

    for statement, status in pairs {
      ["lull.exit()"] = 0,
      ["lull.exit(false)"] = 1,
      ["lull.try(lull.shield, lull.exit, 7)"] = 7,
      ["pcall(lull.exit, 3) lull.exit(4)"] = 3,
      ["lull.gather(function() coroutine.wrap(lull.exit)(255) end)"] = 255,
    } do
      it(statement .. " cancels every task, and then exits", function()
        local expected = { code = status, stdout = "buffered cleaned cleaned ", stderr = "" }
        assert.same(expected, ending_with(statement))
      end)
    end

    it("lull.exit(0) does not hide a failure", function()
      local result = ending_with "lull.spawn(error, 'boom') lull.sleep(0) lull.exit(0)"
      assert.equal(1, result.code)
      core.contains(result.stderr, "boom")
    end)

    for _, statement in ipairs {
      "os.exit(5)",
      "lull.gather(function() os.exit(5, true) end)",
      "lull.to_thread(os.exit, 5)",
      "lull.to_thread(os.exit, 5, true)",
    } do
      it(statement .. " exits at once, with its output flushed", function()
        assert.same({ code = 5, stdout = "buffered ", stderr = "" }, ending_with(statement))
      end)
    end

    it("lull.exit is misuse in a worker", function()
      local result = ending_with "print(lull.try(lull.to_thread, lull.exit, 3)) lull.exit(4)"
      assert.equal(4, result.code)
      core.contains(result.stdout, "'exit' cannot be called in a worker", "cleaned")
    end)

    it("lull.exit works outside a run", function()
      assert.equal(9, run("lull.exit(9)").code)
    end)
  end)
end
