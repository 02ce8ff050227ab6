local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local signal = require "lull.signal"

local function after(seconds, fn, ...)
  return lull.spawn(function(...)
    lull.sleep(seconds)
    return fn(...)
  end, ...)
end

local function full_queue()
  local queue = lull.queue(1)
  queue:put "first"
  return queue
end

describe("select #virtual", function()
  it("takes the leftmost argument that is ready, and touches no other", function()
    local items, room, event = full_queue(), lull.queue(), lull.event()
    event:set()
    assert.same({ event }, { lull.select(lull.queue(), event, items, { room, put = 1 }, 0) })
    assert.same({ 1, 0 }, { #items, #room })
    assert.same({ items, "first" }, { lull.select(items, event, 0) })
    assert.same({ 0 }, { lull.select(items, 0) })
    assert.equal(0, lull.now())
  end)

  it("gives the number whose time has passed first", function()
    assert.same({ 2 }, { lull.select(lull.event(), 5, 2, math.huge) })
    assert.equal(2, lull.now())
    assert.equal(0, lull.stats().timers)
  end)

  it("puts an item once there is room, and returns the table", function()
    local queue = full_queue()
    local put = { queue, put = "second" }
    after(1, function()
      put.put = "changed too late"
      queue:get()
    end)
    assert.equal(put, lull.select(lull.event(), put, 5))
    assert.same({ 1, "second" }, { lull.now(), queue:get() })
  end)

  it("puts only one of two items for which room comes in the same step", function()
    local left, right = full_queue(), full_queue()
    after(1, function()
      right:get()
      left:get()
    end)
    local chosen = lull.select({ left, put = "l" }, { right, put = "r" })
    assert.same({ "r", 0, 1 }, { chosen.put, #left, #right })
  end)

  it("puts from inside a coroutine, and from a task whose coroutine was seen", function()
    for _, call in ipairs { pcall, coroutine.wrap(pcall) } do
      local queue = full_queue()
      after(1, queue.get, queue)
      coroutine.running()
      assert(call(lull.select, lull.event(), { queue, put = "second" }))
      assert.equal("second", queue:get())
    end
  end)

  it("gives the results of a task or a future, or raises its error", function()
    local task, future = lull.spawn(core.returns_after(1, "a", nil, "c")), lull.future()
    assert.same({ task, "a", nil, "c", n = 4 }, table.pack(lull.select(future, task)))
    after(1, future.resolve, future, 7, 8)
    assert.same({ future, 7, 8 }, { lull.select(lull.queue(), future) })
    local failing, rejected = lull.spawn(core.fails_after(1, "broke")), lull.future()
    assert.equal("broke", core.raised(lull.select, 5, failing))
    after(1, rejected.reject, rejected, "refused")
    assert.equal("refused", core.raised(lull.select, 5, rejected))
  end)

  it("leaves a task that it did not choose running", function()
    local task = lull.spawn(core.returns_after(5, "late"))
    assert.equal(1, lull.select(task, 1))
    assert.equal("late", task:await())
  end)

  it("sees an event that was set and cleared again", function()
    local event = lull.event()
    after(1, function()
      event:set()
      event:clear()
    end)
    assert.equal(event, lull.select(5, event))
  end)

  it("passes over a closed queue, but raises for a put into one", function()
    local closed, closing, full = lull.queue(), lull.queue(), full_queue()
    closed:close()
    after(1, closing.close, closing)
    assert.equal(3, lull.select(closed, closing, 3))
    assert.equal("closed", core.kind_raised(lull.select, closed, closing))
    after(1, full.close, full)
    assert.equal("closed", core.kind_raised(lull.select, { full, put = 1 }, 5))
  end)

  it("keeps a put that went in just before its cancellation, and makes none after", function()
    local queue = full_queue()
    local served = lull.spawn(lull.select, { queue, put = "second" })
    local cancelled = lull.spawn(lull.select, { queue, put = "third" })
    lull.sleep(1)
    queue:get()
    served:cancel()
    cancelled:cancel()
    assert.equal("second", served:await().put)
    assert.same({ "second" }, { queue:try_get(), queue:try_get() })
  end)

  it("refuses to wait for its own task", function()
    core.contains(core.raised(lull.select, 1, lull.current()), "a task cannot wait for itself")
  end)

  it("takes more arguments than Lua's stack has room for at first", function()
    local puts = {}
    for index = 1, 300 do
      puts[index] = { full_queue(), put = index }
    end
    after(1, puts[299][1].get, puts[299][1])
    assert.equal(299, lull.select(table.unpack(puts)).put)
  end)
end)

describe("select", function()
  it("accepts a connection, and says when a stream has input without taking any", function()
    local listener <close> = assert(net.listen("127.0.0.1", 0))
    assert.equal(0, lull.select(listener, 0))
    local connecting = lull.spawn(net.connect, "127.0.0.1", listener.port)
    local chosen, accepted = lull.select(60, listener)
    local server <close>, client = accepted, connecting:await()
    assert.equal(listener, chosen)
    assert.equal(0.01, lull.select(server, 0.01))
    assert(client:write "hello")
    for _ = 1, 2 do
      assert.same({ server }, { lull.select(60, server) })
    end
    assert.equal("hello", server:read())
    client:close()
    assert.equal(server, lull.select(60, server))
    assert.equal("EOF", select(3, server:read()))
  end)

  it("leaves a connection pending if it takes another argument", function()
    local listener <close> = assert(net.listen("127.0.0.1", 0))
    local _ <close> = assert(net.connect("127.0.0.1", listener.port))
    assert.equal(0, lull.select(0, listener))
    assert(listener:accept()):close()
  end)

  it("gives the failure of a listener that is closed meanwhile", function()
    local listener = assert(net.listen("127.0.0.1", 0))
    lull.spawn(listener.close, listener)
    local chosen, stream, _, code = lull.select(listener, 60)
    assert.same({ listener, nil, "EBADF" }, { chosen, stream, code })
  end)

  it("gives the status of a process, and the name of a signal", function()
    local watcher <close> = assert(signal.open "SIGUSR2")
    local options = { stdin = "pipe" }
    local child <close> =
      assert(process.spawn({ "sh", "-c", "kill -USR2 $PPID; read line; exit 3" }, options))
    assert.same({ watcher, "SIGUSR2" }, { lull.select(child, watcher, 60) })
    child.stdin:close()
    assert.same({ child, { code = 3 } }, { lull.select(watcher, child, 60) })
  end)

  it("is a deadlock only if none of its arguments can come from outside", function()
    local result = command.script "lull.select(lull.event { name = 'go' }, lull.queue())"
    assert.equal(1, result.code)
    core.contains(result.stderr, "[an event 'go', an item from a queue (made at ")
  end)
end)
