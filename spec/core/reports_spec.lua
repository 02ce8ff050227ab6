local command = require "spec.support.command"
local core = require "spec.support.core"

local LOG = "lull.on_report(function(report) lull.sleep(1) print(report.kind, report.error) end) "

-- Spawns a task that fails unawaited, and awaits it after it was reported.
local FAIL = [[local function fail(err)
  local task = lull.spawn({ name = "job" }, function() error(err, 0) end)
  lull.sleep(0.5)
  pcall(task.await, task)
end ]]

describe("lull.on_report", function()
  it("gives each report in order, in place of stderr, before the run ends", function()
    local stdout, stderr = core.script(0, FAIL .. LOG .. 'fail "a" fail "b" fail "c"')
    assert.same({ "failure\ta\nfailure\tb\nfailure\tc\n", "" }, { stdout, stderr })
  end)

  it("says where, in which task, and what stderr would have had", function()
    local stdout, stderr = core.script(0, FAIL .. [[
      for _, handler in ipairs { false, function(report)
        print(report.task:name(), report.file:match "[^/]*$", report.line, lull.current():name())
        io.stderr:write(report.text, "\n")
      end } do lull.on_report(handler or nil) fail "a" end]])
    assert.equal("job\tscript.lua\t2\ton_report\n", stdout)
    assert.equal(stderr:sub(1, #stderr // 2), stderr:sub(#stderr // 2 + 1))
  end)

  it("shows the task-local values of the place that raised", function()
    local stdout = core.script(
      0,
      [[local id = lull.task_local()
      lull.on_report(function() print(id:get()) end)
      local task = lull.spawn(id.with, id, "r-1", error, "broke")
      lull.sleep(1)
      pcall(task.await, task)]]
    )
    assert.equal("r-1\n", stdout)
  end)

  it("returns the former function, and nil restores stderr", function()
    local stdout, stderr = core.script(0, FAIL .. [[
      print(lull.on_report(error), lull.on_report(nil) == error) fail "broke"]])
    assert.equal("nil\ttrue\n", stdout)
    core.contains(stderr, "lull: broke")
  end)

  it("prints the report and the error if the function raises, and goes on", function()
    local stdout, stderr = core.script(0, FAIL .. [[
      lull.on_report(function(report) print(assert(report.error ~= "first", "no log")) end)
      fail "first" fail "second"]])
    assert.equal("true\tno log\n", stdout)
    core.contains(stderr, "lull: first", "no log", "lull.on_report raised this")
  end)

  for how, ending in pairs {
    ["the run fails"] = 'error "the end"',
    ["the process exits"] = "os.exit(1)",
    ["lull.exit is called"] = "lull.exit(1)",
  } do
    it("prints what is not handled when " .. how, function()
      local stdout, stderr = core.script(1, FAIL .. LOG .. 'fail "early" ' .. ending)
      assert.same({ "", 1 }, { stdout, core.count(stderr, "lull: early") })
    end)
  end

  it("gives the deadlock of an inner run, and prints that of the whole", function()
    local stdout, stderr = core.script(1, LOG .. [[
      local event = lull.event()
      pcall(lull.run, event.wait, event)
      lull.sleep(5)
      event:wait()]])
    assert.same({ "deadlock\tnil\n", 1 }, { stdout, core.count(stderr, "lull: deadlock:") })
  end)

  it("prints what a function that is stuck holds up", function()
    local _, stderr = core.script(1, FAIL .. [[
      lull.on_report(function() lull.event():wait() end) fail "first" fail "second"]])
    core.contains(stderr, "lull: first", "lull: second", "lull: deadlock")
  end)

  it("gives the report of a finalizer that happens to run in the function", function()
    local stdout, stderr = core.script(0, FAIL .. [[collectgarbage "stop"
      lull.on_report(function(report) print(report.error) collectgarbage() end)
      lull.spawn(function() lull.future():reject "dropped" end)
      fail "a"]])
    assert.same({ "a\ndropped\n", "" }, { stdout, stderr })
  end)

  it("loses nothing in a flood", function()
    local stdout, stderr = core.script(
      0,
      [[local count, tasks = 0, {}
      lull.on_report(function() count = count + 1 end)
      for index = 1, 12000 do tasks[index] = lull.spawn(error, "flood", 0) end
      lull.sleep(1)
      for _, task in ipairs(tasks) do pcall(task.await, task) end
      print(count)]]
    )
    assert.equal(12000, tonumber(stdout) + core.count(stderr, "lull: flood"))
  end)
end)

describe("a strict run", function()
  for what, source in pairs {
    ["a failure that was awaited too late"] = FAIL .. 'fail "broke"',
    ["a report that on_report took"] = FAIL .. LOG .. 'fail "broke"',
    ["a rejection that is still reachable"] = 'KEPT = lull.future() KEPT:reject "broke"',
    ["a report before lull.exit"] = FAIL .. 'fail "broke" print "end" lull.exit(0)',
    ["a report before os.exit"] = FAIL .. 'fail "broke" print "end" os.exit(0)',
  } do
    it("goes on after " .. what .. ", and then fails", function()
      source = source .. ' print "end"'
      assert.equal(0, command.script(source, "--virtual-time").code)
      local result = command.script(source, "--virtual-time", "--strict")
      assert.equal(1, result.code)
      core.contains(result.stdout, "end\n")
    end)
  end

  it("passes without a report", function()
    local source = 'local future = lull.future() future:reject "no" pcall(future.await, future)'
    assert.same(
      { code = 0, stdout = "", stderr = "" },
      command.script(source, "--strict", "--slow=0")
    )
  end)

  it("is not failed by what an earlier run has left behind", function()
    local result = command.plain_script [[
      local function reject() KEPT = lull.future() KEPT:reject "a" lull.future():reject "b" end
      lull.run(reject)
      lull.run({ strict = true }, print, "clean")
      pcall(lull.run, { strict = true }, function() lull.future():reject "c" error "d" end)
      lull.run({ strict = true }, print, "clean")]]
    assert.same({ 0, "clean\nclean\n" }, { result.code, result.stdout })
  end)

  it("raises an error that quotes the first report, and leaves the next run clean", function()
    local result = command.plain_script(FAIL .. [[
      local options = { strict = true, virtual_time = true, slow = 0 }
      local _, err = pcall(lull.run, options, function() fail "first" fail "second" end)
      print(lull.kind(err), err, lull.run(options, tostring, "clean"))
      print(pcall(lull.explore, 2, function() fail "third" end, { strict = true }))]])
    core.contains(
      result.stdout,
      "strict\tthe run is strict, and had 2 reports, first: first\tclean\n",
      "false\tseed 1 failed",
      "strict = true }, fn)"
    )
  end)
end)
