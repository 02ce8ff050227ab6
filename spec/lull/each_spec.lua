local core = require "spec.support.core"
local lull = require "lull"

local raised, kind_raised = core.raised, core.kind_raised

local function queue_of(items)
  local queue = lull.queue()
  for _, item in ipairs(items) do
    queue:put(item)
  end
  return queue
end

local function range(count)
  local items = {}
  for item = 1, count do
    items[item] = item
  end
  return items
end

local function iterator(items)
  local index = 0
  return function()
    index = index + 1
    return items[index]
  end
end

local sources = {
  ["a list"] = function(items)
    return items
  end,
  ["an iterator"] = iterator,
  ["a generator"] = function(items)
    return lull.generator(function()
      for _, item in ipairs(items) do
        coroutine.yield(item)
      end
    end)
  end,
  ["a queue"] = function(items)
    local queue <close> = queue_of(items)
    return queue
  end,
}

for name, source_of in pairs(sources) do
  describe(("each and map over %s #virtual"):format(name), function()
    it("give an item to a task as soon as one is free", function()
      local note, notes = core.journal()
      local count = select(
        "#",
        lull.each(source_of { 3, 1, 1.5, 2 }, function(seconds)
          note(seconds)
          lull.sleep(seconds)
        end, { limit = 2 })
      )
      assert.same({ 0, "3@0 1@0 1.5@1 2@2.5", 4.5 }, { count, notes(), lull.now() })
    end)

    for limit, seconds in pairs { [1] = 33, [11.0] = 3, [math.huge] = 1, default = 3 } do
      it("work on as many at once as the limit: " .. limit, function()
        local busy, most = 0, 0
        lull.each(source_of(range(33)), function()
          busy = busy + 1
          most = math.max(most, busy)
          lull.sleep(1)
          busy = busy - 1
        end, { limit = tonumber(limit) })
        assert.same({ math.min(tonumber(limit) or 16, 33), seconds }, { most, lull.now() })
      end)
    end

    it("keep the first results in source order, nil and false too", function()
      local results = lull.map(source_of { 3, false, 1, 2 }, function(item)
        lull.sleep(item or 0)
        if item ~= 2 then return item, "dropped" end
      end)
      assert.same({ 3, false, 1, n = 4 }, results)
    end)

    it("do nothing without items", function()
      assert.same({ n = 0 }, lull.map(source_of {}, error))
    end)

    it("stop at once after a failure, and raise it when the others have ended", function()
      local started = {}
      local err = raised(lull.each, source_of(range(9)), function(item)
        started[#started + 1] = item
        if item == 2 then core.fails_after(1, "boom")() end
        core.cleans_up_in(2)()
      end, { limit = 3 })
      assert.same({ "boom", { 1, 2, 3 }, 3 }, { err, started, lull.now() })
    end)

    it("start no item after one has failed without waiting", function()
      local started = {}
      raised(lull.each, source_of(range(9)), function(item)
        started[#started + 1] = item
        assert(item < 3)
      end)
      assert.same({ 1, 2, 3 }, started)
    end)

    it("are cancelled with their caller, and wait for the cleanup", function()
      local kind = kind_raised(lull.timeout, 1, lull.map, source_of { 1, 2 }, core.cleans_up_in(2))
      assert.same({ "timeout", 3 }, { kind, lull.now() })
    end)

    it("do not pass over an item whose task is cancelled", function()
      local ok, err = lull.try(lull.map, source_of { 1, 2, 3 }, function(item)
        if item == 2 then lull.current():cancel() end
        lull.sleep(1)
      end)
      assert.same({ false, "cancelled", 0 }, { ok, lull.kind(err), lull.now() })
    end)

    it("do not drop the rest when a cancelled task finishes its item", function()
      local ok, err = lull.try(lull.map, source_of { 1, 2, 3 }, function()
        lull.current():cancel()
      end, { limit = 1 })
      assert.same({ false, "cancelled" }, { ok, lull.kind(err) })
    end)
  end)
end

describe("each #virtual", function()
  it("takes the length of a list from its n", function()
    assert.same({ "nil", "2", "nil", n = 3 }, lull.map(table.pack(nil, 2, nil), tostring))
  end)

  it("reads at most one item ahead of those in work, and stops with a failure", function()
    local read, done, most_ahead = 0, 0, 0
    local function endless()
      read = read + 1
      most_ahead = math.max(most_ahead, read - done)
      return read
    end
    local err = raised(lull.each, endless, function(item)
      lull.sleep(1)
      assert(item < 8, "boom")
      done = done + 1
    end, { limit = 3 })
    core.contains(err, "boom")
    assert.same({ 4, 3 }, { most_ahead, lull.now() })
  end)

  it("works on items while the source waits", function()
    local note, notes = core.journal()
    local next_item = iterator { "a", "b" }
    lull.each(function()
      lull.sleep(2)
      return next_item()
    end, function(item)
      lull.sleep(1)
      note(item)
    end)
    assert.equal("a@3 b@5", notes())
  end)

  it("raises the source's failure, and cancels the work", function()
    local failing = lull.generator(function()
      coroutine.yield(1)
      core.fails_after(1, "boom")()
    end)
    assert.same({ "boom", 3 }, { raised(lull.each, failing, core.cleans_up_in(2)), lull.now() })
  end)

  for name, pause in pairs { ["has yielded"] = core.nothing, ["is waiting"] = core.forever } do
    it("after a failure closes a generator that " .. name, function()
      local note, notes = core.journal()
      local endless = lull.generator(function()
        local _ <close> = lull.defer(function()
          lull.sleep(1)
          note "closed"
        end)
        while true do
          coroutine.yield(1)
          pause()
        end
      end)
      assert.equal("boom", raised(lull.each, endless, core.fails_after(1, "boom"), { limit = 1 }))
      assert.equal("closed@2", notes())
    end)
  end

  it("calls task_done after each item of a queue, and ends when that is closed", function()
    local queue = queue_of { 1, 2 }
    local pool = lull.spawn(lull.each, queue, lull.sleep)
    queue:join()
    queue:put(3)
    queue:join()
    assert.same({ 5, "pending" }, { lull.now(), pool:status() })
    queue:close()
    pool:await()
  end)

  it("leaves in a queue every item that it has not begun", function()
    local queue = queue_of(range(6))
    raised(lull.each, queue, function(item)
      lull.sleep(item)
      error "boom"
    end, { limit = 2 })
    for item = 3, 6 do
      assert.equal(item, queue:try_get())
      queue:task_done()
    end
    lull.timeout(1, queue.join, queue)
  end)

  it("begins an item that a queue hands over as it is cancelled", function()
    local queue, note, notes = lull.queue(), core.journal()
    local pool = lull.spawn(lull.each, queue, note)
    lull.sleep(1)
    queue:put "item"
    pool:cancel()
    assert.same({ "cancelled", "item@1" }, { kind_raised(pool.await, pool), notes() })
  end)
end)
