local core = require "spec.support.core"
local lull = require "lull"

local kind_raised = core.kind_raised

local function fill(queue, ...)
  for _, item in ipairs { ... } do
    assert(queue:try_put(item))
  end
  return queue
end

local function drain(queue)
  local items = {}
  for item in queue.try_get, queue do
    items[#items + 1] = item
  end
  return items
end

-- Spawns a task, and lets it reach its wait.
local function waiting(...)
  local task = lull.spawn(...)
  lull.sleep(0)
  return task
end

describe("a queue #virtual", function()
  it("without a size, or with 0, is unbounded and first in, first out", function()
    for _, queue in ipairs { lull.queue(), lull.queue(0), lull.queue { maxsize = 0 } } do
      local taken = 0
      for item = 1, 300 do
        queue:put(item)
        if item % 3 == 0 then
          taken = taken + 1
          assert.equal(taken, queue:get())
        end
      end
      assert.same({ 200, 101 }, { #queue, queue:get() })
    end
  end)

  it("gives the newest item first if it is lifo", function()
    local queue = fill(lull.queue { order = "lifo" }, 1, 2, 3)
    assert.equal(3, queue:get())
    assert.same({ 4, 2, 1 }, drain(fill(queue, 4)))
  end)

  it("gives the lowest priority first, and ties in order", function()
    local queue, expected = lull.queue { order = "priority" }, {}
    for item = 1, 100 do
      queue:put(item, item * 7 % 5)
    end
    for priority = 0, 4 do
      for item = 1, 100 do
        if item * 7 % 5 == priority then table.insert(expected, item) end
      end
    end
    assert.same(expected, drain(queue))
  end)

  it("compares priorities as Lua does, and takes none for 0", function()
    local queue = lull.queue { order = "priority" }
    queue:put(7, math.huge)
    queue:put(6, math.maxinteger)
    queue:put(5, math.maxinteger - 1)
    queue:try_put(4, 0.5)
    queue:try_put(3)
    queue:put(2, -0.5)
    queue:put(1, -math.huge)
    assert.same({ 1, 2, 3, 4, 5, 6, 7 }, drain(queue))
  end)

  it("holds false, and lets go of what it has given", function()
    local weak, queue = setmetatable({}, { __mode = "k" }), fill(lull.queue(), false, {}, false)
    queue:close()
    assert.is_false(queue:get())
    weak[queue:get()] = true
    collectgarbage()
    assert.is_nil(next(weak))
    assert.same(
      { false, n = 1 },
      lull.map(queue:items(), function(item)
        return item
      end)
    )
  end)

  it("answers try_put and try_get without waiting, even when cancelled", function()
    local queue = lull.queue(1)
    lull.timeout(0, function()
      assert.same({ n = 1 }, table.pack(queue:try_get()))
      assert.same({ true, false, 1 }, { queue:try_put "a", queue:try_put "b", #queue })
      assert.same({ "a", 0 }, { queue:try_get(), #queue })
    end)
  end)

  it("makes put wait while it is full", function()
    local queue, note, notes = lull.queue(2), core.journal()
    lull.spawn(function()
      for item = 1, 4 do
        queue:put(item)
        note(item)
      end
    end)
    for item = 1, 4 do
      lull.sleep(1)
      assert.equal(item, queue:get())
    end
    assert.equal("1@0 2@0 3@1 4@2", notes())
  end)

  it("serves getters in arrival order, before any newcomer", function()
    local queue = lull.queue()
    local first, second = waiting(queue.get, queue), waiting(queue.get, queue)
    fill(queue, "a", "b")
    assert.is_nil(queue:try_get())
    assert.same({ "a", "b" }, { lull.gather(first, second) })
  end)

  it("serves putters in arrival order, before any newcomer", function()
    local queue = fill(lull.queue(1), "a")
    local first, second = waiting(queue.put, queue, "b"), waiting(queue.put, queue, "c")
    assert.same({ "a", false }, { queue:get(), queue:try_put "newcomer" })
    assert.same({ "b", "c" }, drain(queue))
    lull.gather(first, second)
  end)

  it("keeps the priority of an item that had to wait", function()
    local queue = lull.queue { order = "priority", maxsize = 2 }
    queue:put("middle", 5)
    queue:put("first", 1)
    waiting(queue.put, queue, "last", 9)
    waiting(queue.put, queue, "urgent", -1)
    assert.same({ "first", "middle", "urgent", "last" }, drain(queue))
  end)

  it("makes join wait until every item that was put is done", function()
    local queue = lull.queue()
    queue:join()
    fill(queue, 1, 2)
    lull.spawn(function()
      for _ = 1, 3 do
        local seconds = queue:get()
        if seconds == 2 then queue:put(3) end
        lull.sleep(seconds)
        queue:task_done()
      end
    end)
    lull.gather(lull.spawn(queue.join, queue), lull.spawn(queue.join, queue))
    assert.equal(6, lull.now())
  end)
end)

describe("cancelling a wait on a queue #virtual", function()
  it("takes a getter out of the line at once", function()
    local queue = lull.queue()
    local first, second = waiting(queue.get, queue), waiting(queue.get, queue)
    first:cancel()
    fill(queue, "a", "b")
    assert.same({ "a", "cancelled", { "b" } }, { second:await(), first:status(), drain(queue) })
  end)

  it("takes a putter and its item out of the line at once", function()
    local queue = fill(lull.queue(1), "a")
    waiting(queue.put, queue, "withdrawn"):cancel()
    assert.same({ "a" }, drain(queue))
    queue:task_done()
    lull.timeout(1, queue.join, queue)
  end)

  local takers = {
    get = function(queue)
      return queue:get()
    end,
    items = function(queue)
      return queue:items()()
    end,
    select = function(queue)
      return select(2, lull.select(lull.queue(), queue))
    end,
  }
  for name, take in pairs(takers) do
    it("still returns an item that was handed to " .. name .. "; the next wait raises", function()
      local queue = lull.queue()
      local getter = waiting(function()
        return take(queue), kind_raised(lull.sleep, 0)
      end)
      queue:put "item"
      getter:cancel()
      assert.same({ "item", "cancelled" }, { getter:await() })
    end)

    it("beforehand keeps " .. name .. " from taking an item", function()
      local queue = fill(lull.queue(), "item")
      assert.same({ "timeout", 1 }, { kind_raised(lull.timeout, 0, take, queue), #queue })
    end)

    it("comes before the closing that woke " .. name, function()
      local queue = lull.queue()
      local getter = waiting(take, queue)
      queue:close()
      getter:cancel()
      assert.equal("cancelled", kind_raised(getter.await, getter))
    end)
  end

  it("still returns from a put that went in", function()
    local queue = fill(lull.queue(1), "a")
    local putter = waiting(queue.put, queue, "b")
    queue:get()
    putter:cancel()
    putter:await()
    assert.same({ "b" }, drain(queue))
  end)

  it("raises from a join that was about to return", function()
    local queue = fill(lull.queue(), "a")
    local joiner = waiting(queue.join, queue)
    queue:task_done()
    joiner:cancel()
    assert.equal("cancelled", kind_raised(joiner.await, joiner))
  end)

  it("by a timeout loses no item that comes at the deadline", function()
    for _, head_start in ipairs { 0, 1 } do
      local queue = lull.queue()
      lull.spawn(function()
        lull.sleep(1)
        queue:put "item"
      end)
      if head_start > 0 then lull.sleep(0) end
      local ok, item = lull.try(lull.timeout, 1, queue.get, queue)
      lull.sleep(1)
      assert.same({ "item" }, ok and { item, queue:try_get() } or drain(queue))
    end
  end)
end)

describe("a closed queue #virtual", function()
  it("refuses items, and gives what is left before it raises", function()
    local queue = fill(lull.queue(1), "a")
    queue:close()
    queue:close()
    assert.equal("closed", kind_raised(queue.put, queue, "b"))
    assert.equal("closed", kind_raised(queue.try_put, queue, "b"))
    assert.same({ "a", "closed" }, { queue:get(), kind_raised(queue.get, queue) })
    assert.is_nil(queue:try_get())
  end)

  it("raises in the getters and the putters that were waiting", function()
    local empty, full = lull.queue(), fill(lull.queue(1), "a")
    local getter = waiting(kind_raised, empty.get, empty)
    local putter = waiting(kind_raised, full.put, full, "b")
    empty:close()
    full:close()
    assert.same({ "a" }, drain(full))
    assert.same({ "closed", "closed" }, { lull.gather(getter, putter) })
  end)

  it("ends a loop over its items", function()
    local queue, note, notes = lull.queue(), core.journal()
    lull.spawn(function()
      local _ <close> = fill(queue, "a", "b")
      lull.sleep(1)
    end)
    for item in queue:items() do
      note(item)
    end
    assert.same({ "a@0 b@0", 1 }, { notes(), lull.now() })
  end)

  it("still makes join wait", function()
    local queue = fill(lull.queue(), "a")
    local joiner = waiting(queue.join, queue)
    queue:close()
    lull.sleep(1)
    assert.is_false(joiner:done())
    queue:task_done()
    joiner:await()
  end)
end)

describe("select #virtual", function()
  it("takes from the first queue that has an item, and nothing from the others", function()
    local second, third = fill(lull.queue(), false), fill(lull.queue(), "c")
    local queue, item = lull.select(lull.queue(), second, third)
    assert.same({ true, false, 0, 1 }, { queue == second, item, #second, #third })
  end)

  it("waits for the first item, and is then in no other line", function()
    local left, right = lull.queue(), lull.queue()
    local chooser = waiting(function()
      local queue, item = lull.select(left, right, right)
      lull.sleep(5)
      return queue == right, item
    end)
    fill(right, "a", "b")
    fill(left, "c")
    assert.same({ true, "a" }, { chooser:await() })
    assert.same({ 5, { "c" }, { "b" } }, { lull.now(), drain(left), drain(right) })
  end)

  it("takes its turn among the getters", function()
    local queue = lull.queue()
    local first, second = waiting(queue.get, queue), waiting(lull.select, queue)
    local third = waiting(queue.get, queue)
    fill(queue, 1, 2, 3)
    assert.same({ 1, 2, 3 }, { first:await(), select(2, second:await()), third:await() })
  end)

  it("makes room for a putter", function()
    local queue = fill(lull.queue(1), "a")
    local putter = waiting(queue.put, queue, "b")
    lull.select(queue)
    putter:await()
    assert.same({ "b" }, drain(queue))
  end)

  it("leaves every line when it is cancelled", function()
    local left, right = lull.queue(), lull.queue()
    waiting(lull.select, left, right):cancel()
    assert.same({ 1, 1 }, { #fill(left, "a"), #fill(right, "b") })
  end)

  it("raises only when all are closed and drained", function()
    local left, right = lull.queue(), lull.queue()
    local first = waiting(lull.select, left, right)
    left:close()
    lull.sleep(1)
    fill(right, "a", "b"):close()
    assert.same({ "a", "b" }, { select(2, first:await()), select(2, lull.select(left, right)) })
    assert.equal("closed", kind_raised(lull.select, left, right))
  end)

  it("is woken by the closing of the last", function()
    local left, right = lull.queue(), lull.queue()
    local chooser = waiting(kind_raised, lull.select, left, right, left)
    right:close()
    left:close()
    assert.equal("closed", chooser:await())
  end)

  it("takes a thousand queues", function()
    local queues = {}
    for index = 1, 1000 do
      queues[index] = lull.queue()
    end
    local chooser = waiting(lull.select, table.unpack(queues))
    queues[777]:put "item"
    assert.equal(queues[777], (chooser:await()))
  end)
end)
