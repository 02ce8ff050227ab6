local command = require "spec.support.command"

-- Runs `source`, which has the local `lull`, as a_spec.lua under the helper.
local function busted(source, flags)
  local folder <close> = command.folder()
  command.write_file(folder / "a_spec.lua", 'local lull = require "lull" ' .. source)
  local line = [[export LUA_CPATH="$(realpath %s)/?.so;;"; cd %s
    lua5.4 "$(command -v busted)" --helper=lull.busted -v %s a_spec.lua]]
  local result = command.shell(
    line:format(command.quote(command.build), command.quote(folder.path), flags or "")
  )
  result.tally =
    table.concat({ result.stdout:match "(%d+) succ.-(%d+) fail.-(%d+) err.-(%d+) pend" }, " ")
  return result
end

describe("the busted helper", function()
  it("runs a test and its hooks in one loop, and setup and teardown in their own", function()
    local source = [[
      local function note(name)
        return function() lull.sleep(1) io.stderr:write(name .. lull.now(), " ") end
      end
      describe("outer #virtual", function()
        setup(note "setup") teardown(note "teardown")
        before_each(note "before") after_each(note "after")
        describe("inner", function()
          before_each(note "inner")
          it("a", function() finally(note "finally") note "test"() end)
        end)
      end)
    ]]
    for _, flags in ipairs { "", "--lazy" } do
      local result = busted(source, flags)
      assert.equal(
        "setup1.0 before1.0 inner2.0 test3.0 finally4.0 after5.0 teardown1.0 ",
        result.stderr
      )
      assert.same({ 0, "1 0 0 0" }, { result.code, result.tally })
    end
  end)

  it("fails a test that had a report only if it is strict", function()
    local result = busted [[
      local function test()
        local task = lull.spawn(error, "it broke")
        lull.sleep(1)
        pcall(task.await, task)
      end
      it("lenient #virtual", test)
      describe("#strict #virtual", function() it("strict", test) end)
    ]]
    assert.same({ 1, "1 1 0 0" }, { result.code, result.tally })
    assert.matches("had 1 report: .*it broke", result.stdout)
  end)

  it("gives virtual time only for the very tag, and leaves tags working", function()
    local source = [[
      local function is_virtual() lull.sleep(0.001) return lull.now() == 0.001 end
      it("#virtual", function() assert.is_true(is_virtual()) end)
      it("#virtual_machine #other", function() assert.is_false(is_virtual()) end)
      it("plain", function() assert.is_false(is_virtual()) end)
    ]]
    assert.equal("3 0 0 0", busted(source).tally)
    assert.equal("1 0 0 0", busted(source, "--tags=other").tally)
  end)

  it("tells failures, errors and pending tests apart, each at its own line", function()
    local result = busted [[it("fails", function() lull.sleep(0)
      assert.equal(1, 2) end)
      local function deep() error "boom" end
      it("errs", function() lull.sleep(0)
        deep() end)
      it("waits", function() lull.spawn(lull.sleep, 600) pending "later" end)
      pending "unwritten"
      it("fails in a child", function() lull.gather(function()
        assert.is_true(false) end) end)
      it("times out", function()
        lull.timeout(0, lull.gather, function() lull.sleep(600) end) end)
      it("ends in a tail call", function() return lull.timeout(0, lull.sleep, 600) end)
    ]]
    assert.same({ 1, "0 2 3 2" }, { result.code, result.tally })
    assert.matches("fails\na_spec.lua:2: Expected objects to be equal", result.stdout)
    assert.matches(
      "a_spec.lua:3: boom%s+stack traceback:%s+a_spec.lua:3:[^\n]*%s+a_spec.lua:5:",
      result.stdout
    )
    assert.matches("fails in a child\na_spec.lua:9: Expected", result.stdout)
    assert.matches("times out\na_spec.lua:11: ", result.stdout)
    assert.matches("tail call\na_spec.lua:12: ", result.stdout)
  end)

  it("shows the stack of the task that an error came from", function()
    local result = busted [[local function deep() error "boom" end
      local function child()
        deep() end
      it("a", function() lull.spawn(child):await() end)
    ]]
    assert.matches("a_spec.lua:4:.*first raised at:.*a_spec.lua:3:", result.stdout)
  end)

  it("fails a test that leaves a task running, and names and cancels the task", function()
    local result = busted [[
      local task
      it("leaves", function() task = lull.spawn({ name = "sleeper" }, lull.sleep, 600) end)
      it("next", function() assert.equal("cancelled", task:status()) end)
    ]]
    assert.same({ 1, "1 1 0 0" }, { result.code, result.tally })
    assert.matches("a_spec.lua:2: left 1 task running:\n  sleeper", result.stdout)
  end)

  it("says where such a task waits", function()
    local result = busted [[it("leaves", function() lull.spawn(function()
      lull.event():wait()
    end) end)]]
    assert.matches("a_spec.lua:1, in 'wait' at %S*a_spec.lua:2\n", result.stdout)
  end)

  it("passes a test that leaves daemons, or tasks that it or after_each has cancelled", function()
    local result = busted [[describe("#virtual", function()
      local task
      local function slow_to_end()
        local _ <close> = lull.defer(function() lull.sleep(5) end)
        lull.sleep(600)
      end
      before_each(function() task = lull.spawn(slow_to_end) lull.sleep(1) end)
      after_each(function() task:cancel() end)
      it("a", function() lull.spawn({ daemon = true }, lull.gather, slow_to_end) lull.sleep(1) end)
    end)]]
    assert.same({ 0, "1 0 0 0" }, { result.code, result.tally })
  end)

  it("fails a test with a failure never awaited", function()
    local result = busted [[it("a", function()
      lull.spawn(function() error "boom" end) lull.sleep(0) end)]]
    assert.same({ 1, "0 1 0 0" }, { result.code, result.tally })
    assert.matches("never awaited: a_spec.lua:2: boom", result.stdout)
  end)

  it("fails a test that deadlocks, even if it catches that, and lets its cleanup wait", function()
    local result = busted [[
      after_each(function() lull.sleep(0) io.stderr:write "cleaned\n" end)
      it("stuck", function()
        lull.queue():get() end)
      it("catches", function() pcall(lull.sleep, 0) pcall(function() lull.event():wait() end) end)
      it("next", function() lull.sleep(0) end)
    ]]
    assert.same({ 1, "1 2 0 0" }, { result.code, result.tally })
    assert.matches("stuck\na_spec.lua:3: the run ended in a deadlock", result.stdout)
    assert.not_matches("cancelled", result.stdout)
    assert.equal(3, select(2, result.stderr:gsub("cleaned", "")))
  end)

  it("reports a cancellation that no deadlock caused as an error", function()
    local result = busted [[it("a", function()
      local task = lull.spawn(print) task:cancel() task:await() end)]]
    assert.same({ 1, "0 0 1 0" }, { result.code, result.tally })
    assert.matches("a_spec.lua:2: task .* was cancelled", result.stdout)
  end)

  it("skips the tests after a failed hook, as busted does", function()
    local result = busted [[
      local function never() io.stderr:write "ran" end
      describe("a", function() setup(function() lull.spawn(lull.sleep, 600) end) it("a", never) end)
      describe("b", function() lazy_setup(function() error "x" end) it("b", never) end)
      describe("c", function() before_each(function() error "x" end) it("c", never) end)
    ]]
    assert.same({ 1, "0 0 3 0", "" }, { result.code, result.tally, result.stderr })
  end)

  it("keeps insulate, shuffling, repeats and other outputs working", function()
    local source = [[
      insulate("a", function() it("sets", function() _G.leak = 1 lull.sleep(0) end) end)
      describe("b", function() it("reads", function() assert.is_nil(_G.leak) end) end)
    ]]
    local result = busted(source, "--shuffle --repeat=2 -o TAP")
    assert.equal(0, result.code)
    assert.equal(4, select(2, result.stdout:gsub("ok %d", "")))
  end)

  it("stops the whole run on SIGINT", function()
    local result = busted [[
      it("a", function() io.popen "kill -INT $PPID":close() lull.sleep(600) end)
      it("b", function() io.stderr:write "went on" end)
    ]]
    assert.equal(130, result.code)
    assert.no.matches("went on", result.stderr)
  end)

  it("says what it is when it is required outside busted", function()
    assert.matches("a helper for busted", command.script("require 'lull.busted'").stderr)
  end)
end)
