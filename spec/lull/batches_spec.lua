local calls = require "spec.support.calls"
local lull = require "lull"

-- Each batch as "items@time".
local function collect(...)
  local texts = {}
  for batch in lull.batches(...) do
    texts[#texts + 1] = table.concat(batch) .. "@" .. lull.now()
  end
  return table.concat(texts, " ")
end

-- Yields 1, 2, 3 and so on, each after its pause.
local function slowly(...)
  local pauses = { ... }
  return lull.generator(function()
    for item, pause in ipairs(pauses) do
      lull.sleep(pause)
      coroutine.yield(item)
    end
  end)
end

local function queue_of(source)
  local queue = lull.queue(1)
  lull.spawn({ daemon = true }, function()
    for item in source do
      queue:put(item)
    end
    queue:close()
  end)
  return queue
end

local sources = {
  ["a generator"] = slowly,
  ["a queue"] = function(...)
    return queue_of(slowly(...))
  end,
  ["a function"] = function(...)
    return queue_of(slowly(...)):items()
  end,
}

describe("lull.batches #virtual", function()
  it("cuts up a list", function()
    assert.equal("12@0.0 34@0.0 5@0.0", collect({ 1, 2, 3, 4, 5 }, 2))
    assert.equal("12@0.0", collect({ 1, 2 }, 2, 0.5))
    assert.equal("", collect({}, 2))
    assert.same({ false, false }, lull.batches({ false, false }, 3)())
  end)

  for name, source in pairs(sources) do
    it("gives a batch of " .. name .. " when it is full, old or the last", function()
      assert.equal("123@3.0 45@18.0 6@21.0", collect(source(1, 1, 1, 10, 1, 7), 3, 5))
    end)

    it("waits for a full batch of " .. name .. " if it has no time limit", function()
      assert.equal("12@101.0 3@102.0", collect(source(1, 100, 1), 2))
    end)

    it("keeps the items of " .. name .. " over a cancelled call", function()
      local batches <close> = lull.batches(source(1, 2, 2), 3, 60)
      assert.is_false(lull.within(2, batches))
      assert.is_false(lull.within(2, batches))
      assert.same({ 1, 2, 3 }, batches())
      assert.is_nil(batches())
    end)

    it("hands the items of " .. name .. " to a loop that is cancelled", function()
      for _, seconds in ipairs { 60, math.huge } do
        local given = {}
        assert.is_false(lull.within(3, function()
          for batch in lull.batches(source(1, 1, 9), 5, seconds) do
            given[#given + 1] = batch
          end
        end))
        assert.same({ { 1, 2 } }, given)
      end
    end)
  end

  it("takes what a queue holds, with no time to wait", function()
    local queue = lull.queue()
    for item = 1, 5 do
      queue:put(item)
    end
    for batch in lull.batches(queue, 3, 0) do
      if assert.same({ 1, 2, 3 }, batch) then break end
    end
    assert.equal(2, #queue)
    assert.same({ 4, 5 }, lull.batches(queue, 3, 0)())
  end)

  it("counts the age of an item that came while the last batch was being used", function()
    local batches <close> = lull.batches(slowly(0, 3, 60), 9, 2)
    batches()
    lull.sleep(2)
    assert.same({ { 2 }, 5 }, { batches(), lull.now() })
  end)

  it("gives the items before a failure, and then raises it", function()
    for _, seconds in ipairs { 60, math.huge } do
      local problem = {}
      local source = lull.generator(function()
        coroutine.yield(1)
        error(problem)
      end)
      local batches = lull.batches(source, 5, seconds)
      assert.same({ 1 }, batches())
      assert.equal(problem, select(2, pcall(batches)))
      assert.is_nil(batches())
    end
  end)

  it("raises on closing a failure that no call has had", function()
    local _, problem = pcall(function()
      local source = lull.generator(function()
        coroutine.yield(1)
        lull.sleep(2)
        error("late", 0)
      end)
      local batches <close> = lull.batches(source, 5, 1)
      batches()
      lull.sleep(5)
    end)
    assert.equal("late", problem)
  end)

  it("closes a generator, and leaves no task, when its loop is left", function()
    for _, seconds in ipairs { 1, math.huge } do
      local lock, tasks = lull.lock(), #lull.tasks()
      local source = lull.generator(function()
        local _ <close> = lock:acquire()
        while true do
          coroutine.yield(1)
          lull.sleep(2)
        end
      end)
      for batch in lull.batches(source, 2, seconds) do
        if #batch > 0 then break end
      end
      assert.same({ false, tasks }, { lock:locked(), #lull.tasks() })
    end
  end)

  it("gives each batch to one of the tasks that share it", function()
    local batches <close> = lull.batches(slowly(1, 1, 1, 1), 2)
    assert.same({ { 1, 2 }, { 3, 4 }, n = 2 }, lull.gather { batches, batches })
  end)

  it("leaves no task behind between batches, if it is not closed", function()
    local tasks = #lull.tasks()
    assert.same({ 1, 2 }, lull.batches(slowly(0, 0, 0), 2, 5)())
    assert.equal(tasks, #lull.tasks())
  end)

  it("reports a failure of its source that is never read", function()
    local errors = {}
    local former = lull.on_report(function(report)
      errors[#errors + 1] = report.error
    end)
    local _ <close> = lull.defer(function()
      lull.on_report(former)
    end)
    for delay, seconds in ipairs { math.huge, 1 } do
      local source = coroutine.wrap(function()
        coroutine.yield(1)
        lull.sleep(delay)
        error(delay)
      end)
      lull.spawn(lull.batches(source, 5, seconds), nil):await()
    end
    lull.sleep(5)
    collectgarbage()
    lull.sleep(1)
    table.sort(errors)
    assert.same({ 1, 2 }, errors)
  end)

  it("is a source for map", function()
    assert.same({ "12", "3", n = 2 }, lull.map(lull.batches(slowly(0, 0, 9), 5, 1), table.concat))
  end)

  it("refuses bad arguments", function()
    calls.refuses("#1 to 'batches'", lull.batches, 1, 1)
    calls.refuses("without pairs or ipairs", lull.batches, next, 1)
    calls.refuses("#2 to 'batches'", lull.batches, {})
    calls.refuses("#2 to 'batches'", lull.batches, {}, 0)
    calls.refuses("#3 to 'batches'", lull.batches, {}, 1, -1)
  end)
end)
