local command = require "spec.support.command"
local core = require "spec.support.core"

describe("a deadlock", function()
  it("of two tasks on two empty queues exits 1 at once, and names both lines", function()
    local result = command.script [[local left, right = lull.queue(), lull.queue()
      lull.spawn({ name = "west" }, function() left:get() end)
      lull.spawn({ name = "east" }, function() right:get() end)]]
    assert.same({ 1, "" }, { result.code, result.stdout })
    core.contains(result.stderr, "deadlock", "west", "east", "script.lua:2", "script.lua:3")
    assert.equal(2, core.count(result.stderr, "an item from a queue"))
  end)

  it("says what each task waits for, and where", function()
    local _, stderr = core.script(
      1,
      [[local full, lock, semaphore = lull.queue(1), lull.lock(), lull.semaphore(1)
      full:put(1) lock:acquire() semaphore:acquire()
      local first = lull.spawn(function() full:put(2) end)
      lull.spawn(function() full:join() end)
      lull.spawn(function() lull.select(lull.queue(), lull.queue()) end)
      lull.spawn(function() lock:acquire() end)
      lull.spawn(function() semaphore:acquire() end)
      lull.spawn(function() lull.event():wait() end)
      lull.spawn(function() lull.future():await() end)
      first:await()]]
    )
    local waits =
      { "room", "done", "several queues", "lock", "semaphore", "event", "future", "task" }
    for index, wait in ipairs(waits) do
      assert.matches(("waiting for[^\n]*%s[^\n]*script.lua:%d"):format(wait, index + 2), stderr)
    end
  end)

  it("cancels through shields, and fails the run even if every task catches it", function()
    local stdout = core.script(
      0,
      [[local ok, err = pcall(lull.run, function()
        local _ <close> = lull.defer(function() lull.sleep(1) print "cleaned" end)
        print(lull.kind(select(2, pcall(lull.shield, function() lull.event():wait() end))))
        return "ignored"
      end)
      print(ok, lull.kind(err))]]
    )
    assert.equal("cancelled\ncleaned\nfalse\tdeadlock\n", stdout)
  end)

  for name, source in pairs {
    ["of cleanup after a deadlock"] = [[
      local _ <close> = lull.defer(function() lull.event():wait() end)
      lull.event():wait()]],
    ["of two tasks that await each other"] = [[
      local main = lull.current()
      lull.spawn(main.await, main):await()]],
    ["of two tasks that gather each other"] = [[
      local main = lull.current()
      lull.gather(lull.spawn(lull.gather, main))]],
    ["of a child that gathers its parent"] = [[
      local main = lull.current()
      lull.group(function(group) group:spawn(lull.gather, main) end)]],
    ["of locks taken in opposite orders"] = [[
      local a, b = lull.lock(), lull.lock()
      local function take(first, second)
        local _ <close> = first:acquire()
        lull.sleep(1)
        local _ <close> = second:acquire()
      end
      lull.gather(lull.spawn(take, a, b), lull.spawn(take, b, a))]],
    ["under a timeout without a limit"] = "lull.timeout(nil, function() lull.event():wait() end)",
    ["of each on a queue that nobody closes"] = "lull.each(lull.queue(), print)",
    ["after the last timer was withdrawn"] = [[
      pcall(lull.timeout, 1, lull.sleep, math.huge)
      lull.event():wait()]],
  } do
    it(name .. " is found", function()
      core.contains(select(2, core.script(1, source)), "deadlock")
    end)
  end

  it("in a job's cleanup keeps the combinator waiting, so that no error is lost", function()
    local _, stderr = core.script(
      1,
      [[lull.gather_settled(function()
        local _ <close> = lull.defer(function() lull.event():wait() end)
        local _ <close> = lull.defer(function() error "from cleanup" end)
        lull.event():wait()
      end)]]
    )
    core.contains(stderr, "deadlock", "script.lua:3: from cleanup")
  end)

  it("is not declared while a timer, a timeout or a job can wake a task", function()
    local _, stderr = core.script(
      0,
      [[local queue = lull.queue()
      lull.spawn(function() lull.sleep(1) queue:put(1) end)
      queue:get()
      pcall(lull.timeout, 1, queue.get, queue)
      lull.spawn(function() queue:put(lull.to_thread(math.abs, 1)) end)
      queue:get()]]
    )
    assert.equal("", stderr)
  end)

  it("is not declared while a task sleeps for ever", function()
    local result = command.script [[
      io.popen("sleep 0.1; kill -TERM $PPID")
      lull.spawn(lull.sleep, math.huge)
      lull.event():wait()]]
    assert.equal(143, result.code, result.stderr)
    assert.equal(0, core.count(result.stderr, "deadlock"))
  end)

  it("is declared after 1,000,000 jumps of virtual time for daemons alone", function()
    local stdout, stderr = core.script(
      1,
      [[lull.spawn({ daemon = true }, function() while true do lull.sleep(1) end end)
      local _ <close> = lull.defer(function() print(lull.now()) end)
      lull.event():wait()]]
    )
    assert.equal("1000000.0\n", stdout)
    core.contains(stderr, "deadlock", "daemons", "script.lua:3")
  end)
end)
