local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"

local raised, kind_raised = core.raised, core.kind_raised

describe("a wait inside a coroutine #virtual", function()
  it("suspends the task, and is not an item of a wrap", function()
    local note, notes = core.journal()
    lull.spawn(note, "other")
    for letter in
      coroutine.wrap(function()
        for letter in ("ab"):gmatch "." do
          lull.sleep(1)
          coroutine.yield(letter)
        end
      end)
    do
      note(letter)
    end
    assert.equal("other@0 a@1 b@2", notes())
  end)

  it("lets values pass both ways through nested resumes", function()
    local queue = lull.queue()
    lull.spawn(queue.put, queue, "item")
    local thread = coroutine.create(function(first)
      local second = coroutine.yield(first, coroutine.wrap(queue.get)(queue))
      lull.sleep(1)
      return second, nil
    end)
    assert.same({ true, "in", "item" }, { coroutine.resume(thread, "in") })
    assert.same({ true, "again", n = 3 }, table.pack(coroutine.resume(thread, "again")))
  end)

  it("is cancelled through resume, and the coroutine's cleanup may wait", function()
    local thread = coroutine.create(core.cleans_up_in(2))
    assert.equal("timeout", kind_raised(lull.timeout, 1, coroutine.resume, thread))
    assert.same({ 3, "dead" }, { lull.now(), coroutine.status(thread) })
  end)

  it("is cancelled through wrap likewise", function()
    assert.equal("timeout", kind_raised(lull.timeout, 1, coroutine.wrap(core.cleans_up_in(2))))
    assert.equal(3, lull.now())
  end)

  local closed = false
  local older = coroutine.create(function()
    local _ <close> = core.on_close(function()
      closed = true
    end)
    core.forever()
  end)
  it("that was made before the loop is cancelled too", function()
    assert.equal("timeout", kind_raised(lull.timeout, 1, coroutine.resume, older))
    assert.is_true(closed)
  end)

  it("leaves a timeout of the coroutine's own an ordinary error", function()
    local ok, err = coroutine.resume(coroutine.create(lull.timeout), 1, core.forever)
    assert.same({ false, "timeout" }, { ok, lull.kind(err) })
  end)

  it("keeps other tasks from resuming or closing it, or the task's own", function()
    local threads = {}
    local task = lull.spawn(function()
      threads[1] = coroutine.running()
      threads[2] = coroutine.create(core.returns_after(2, "result"))
      return coroutine.resume(threads[2])
    end)
    lull.sleep(1)
    for _, thread in ipairs(threads) do
      assert.equal("normal", coroutine.status(thread))
      assert.same({ false, "cannot resume non-suspended coroutine" }, { coroutine.resume(thread) })
      core.contains(raised(coroutine.close, thread), "cannot close")
    end
    assert.same({ true, "result" }, { task:await() })
    assert.same({ "dead", "dead" }, { coroutine.status(threads[1]), coroutine.status(threads[2]) })
  end)

  it("works in metamethods, iterators, xpcall and dofile", function()
    local slow = setmetatable({}, { __index = core.returns_after(1, "field") })
    assert.equal("field", slow.anything)
    assert.same({ true, "x" }, { xpcall(core.returns_after(1, "x"), debug.traceback) })
    local folder <close> = command.folder()
    command.write_file(folder / "chunk.lua", "require('lull').sleep(1) return 'file'")
    assert.same({ "file", 3 }, { dofile(folder / "chunk.lua"), lull.now() })
  end)
end)

describe("coroutine.yield #virtual", function()
  it("cannot leave a task, which goes on", function()
    local task = lull.spawn(function()
      local _, err = pcall(coroutine.yield, 1, 2)
      lull.sleep(1)
      return err
    end)
    core.contains(task:await(), "coroutines_spec.lua:", "cannot leave a task")
  end)

  local blocks = {
    group = lull.group,
    shield = lull.shield,
    timeout = function(fn)
      return lull.timeout(5, fn)
    end,
  }
  for name, open in pairs(blocks) do
    it("cannot leave an open " .. name .. ", which is unwound", function()
      for _, make in ipairs { coroutine.wrap, lull.generator } do
        local err = raised(make(function()
          open(coroutine.yield)
        end))
        core.contains(err, "across an open lull." .. name)
      end
      lull.sleep(10)
    end)

    it("may stay inside an open " .. name, function()
      local item = open(function()
        return coroutine.wrap(coroutine.yield) "item"
      end)
      assert.equal("item", item)
    end)
  end
end)

describe("a wait where Lua cannot yield #virtual", function()
  local function nap()
    lull.sleep(1)
  end
  local places = {
    ["table.sort comparator"] = function(fn)
      table.sort({ 2, 1 }, fn)
    end,
    ["string.gsub callback"] = function(fn)
      string.gsub("x", ".", fn)
    end,
    ["function that C code called"] = function(fn)
      tostring(setmetatable({}, { __tostring = fn }))
    end,
  }
  local waits = {
    sleep = nap,
    ["a coroutine"] = function()
      coroutine.wrap(nap)()
    end,
    ["a timeout"] = function()
      lull.timeout(2, nap)
    end,
    ["a group"] = function()
      lull.group(function(group)
        group:spawn(error, "ran")
      end)
    end,
    gather = function()
      lull.gather(error)
    end,
  }
  for place, call in pairs(places) do
    for name, wait in pairs(waits) do
      it(("is refused in a %s, and leaves nothing behind: %s"):format(place, name), function()
        core.contains(raised(call, wait), "cannot wait", place)
        lull.sleep(5)
        assert.same({ 5, 0 }, { lull.now(), lull.stats().timers })
      end)
    end
  end

  it("is refused in a finalizer, which may still wake tasks and spawn them", function()
    local queue = lull.queue()
    setmetatable({}, {
      __gc = function()
        lull.spawn(queue.put, queue, raised(nap))
      end,
    })
    collectgarbage()
    core.contains(queue:get(), "'sleep' cannot wait in a __gc finalizer")
  end)

  it("is refused in a handler that coroutine.close runs", function()
    local thread = coroutine.create(function()
      local _ <close> = lull.defer(nap)
      coroutine.yield()
    end)
    coroutine.resume(thread)
    local ok, err = coroutine.close(thread)
    assert.is_false(ok)
    core.contains(err, "'sleep' cannot wait")
    lull.sleep(1)
  end)
end)

describe("coroutine functions from before lull was loaded", function()
  it("cannot wait, and cannot disturb a task that does", function()
    local result = command.run(
      { "lua5.4", "-" },
      [[
      local resume, wrap, lull = coroutine.resume, coroutine.wrap, require "lull"
      lull.run({ virtual_time = true }, function()
        print(pcall(wrap(function() lull.sleep(1) end)))
        local thread
        local task = lull.spawn(function() thread = coroutine.running() lull.sleep(2) end)
        lull.sleep(1)
        resume(thread)
        task:await()
        print(lull.now())
      end)]]
    )
    assert.equal(0, result.code, result.stderr)
    assert.matches("^false.*before lull was loaded\n2.0\n$", result.stdout)
  end)
end)

describe("the coroutine library is otherwise Lua's own", function()
  local programs = {
    ["values and statuses"] = [[
      local co
      co = coroutine.create(function(...)
        print(coroutine.status(co), coroutine.isyieldable(), select(2, coroutine.running()), ...)
        print(coroutine.wrap(function() return coroutine.status(co), coroutine.resume(co) end)())
        print(coroutine.resume(co))
        print(coroutine.yield(nil, 2, nil))
      end)
      for _ = 1, 3 do print(coroutine.status(co), coroutine.resume(co, 1, nil)) end
      print(coroutine.isyieldable(), select(2, coroutine.running()))]],
    ["errors"] = [[
      local err = {}
      print(select(2, pcall(coroutine.wrap(error), err)) == err)
      print(coroutine.resume(coroutine.create(function() error "text" end)))
      print(coroutine.resume(coroutine.create(function() error("blame", 2) end)))
      local wrapped = coroutine.wrap(function() error "text" end)
      for _ = 1, 2 do print(pcall(function() wrapped() end)) end]],
    ["bad arguments"] = [[
      for _, name in ipairs { "create", "wrap", "resume", "status", "close", "isyieldable" } do
        print(pcall(function() coroutine[name](5) end))
      end
      print(pcall(function() coroutine.close(coroutine.running()) end))]],
    ["closing"] = [[
      local co = coroutine.create(function()
        local _ <close> = setmetatable({}, { __close = function(_, err) print("closed", err) end })
        coroutine.yield()
      end)
      coroutine.resume(co)
      print(coroutine.close(co), coroutine.status(co), coroutine.resume(co))
      print(coroutine.close(coroutine.create(print)))
      co = coroutine.create(function() error "text" end)
      coroutine.resume(co)
      print(coroutine.close(co))]],
    ["the stack of one that has failed"] = [[
      local function explode() error "text" end
      local co = coroutine.create(function() explode() end)
      local _, err = coroutine.resume(co)
      print(debug.traceback(co, err):match "script.lua:%d+: in %a+ 'explode'" ~= nil)]],
    ["the stack of one that is suspended"] = [[
      local co = coroutine.create(function(argument) coroutine.yield() end)
      coroutine.resume(co, "value")
      print(debug.getinfo(co, 1, "l").currentline, debug.getlocal(co, 1, 1))]],
  }
  for name, source in pairs(programs) do
    it("in " .. name, function()
      local folder <close> = command.folder()
      command.write_file(folder / "script.lua", source)
      local stock = command.run { "lua5.4", folder / "script.lua" }
      assert.equal(0, stock.code, stock.stderr)
      assert.same(stock, command.run { "lua5.4", "-l", "lull", folder / "script.lua" })
      assert.same(stock, command.run { command.lull, folder / "script.lua" })
    end)
  end
end)

describe("a handler that coroutine.close runs", function()
  it("is reached by the cancellation of a thread's job", function()
    local pool <close> = lull.thread_pool { size = 1 }
    local function spin_in_handler()
      local thread = coroutine.create(function()
        local _ <close> = setmetatable({}, { __close = load "repeat until false" })
        coroutine.yield()
      end)
      coroutine.resume(thread)
      coroutine.close(thread)
    end
    assert.equal("timeout", kind_raised(lull.timeout, 0.2, pool.run, pool, spin_in_handler))
    assert.equal(2, lull.timeout(60, pool.run, pool, math.abs, -2))
  end)
end)
