-- What a program that runs for weeks must not keep, and what it must still be told.
local core = require "spec.support.core"
local lull = require "lull"

local function count_alive(watched)
  for _ = 1, 3 do
    collectgarbage()
  end
  local count = 0
  for _ in pairs(watched) do
    count = count + 1
  end
  return count
end

local function watcher()
  local watched = setmetatable({}, { __mode = "k" })
  return watched, function(value)
    watched[value] = true
    return value
  end
end

describe("an ended task #virtual", function()
  it("keeps its name, but neither its function nor its spawner's", function()
    local watched, watch = watcher()
    local function start()
      local buffer = watch {}
      return lull.spawn(function()
        return lull.spawn(function()
          return #buffer
        end)
      end)
    end
    local task = lull.gather(start):await()
    assert.same({ 0, 0 }, { task:await(), count_alive(watched) })
    assert.matches("retention_spec.lua:%d+$", task:name())
  end)

  it("keeps nothing of a coroutine that it failed in", function()
    local watched, watch = watcher()
    local task = lull.spawn(function()
      local buffer = watch {}
      coroutine.wrap(function()
        error(#buffer)
      end)()
    end)
    assert.same({ 0, 0 }, { core.raised(task.await, task), count_alive(watched) })
  end)
end)

describe("as_completed beside a lasting task #virtual", function()
  it("is collected once it is dropped", function()
    local watched, watch = watcher()
    local lasting = lull.spawn(core.forever)
    lull.sleep(1)
    lull.gather(function()
      for _ = 1, 10 do
        lull.as_completed(lasting, watch(lull.spawn(core.nothing)), watch(lull.spawn(os.time)))()
      end
    end)
    assert.equal(0, count_alive(watched))
    lasting:cancel()
  end)

  it("lets go of what it has handed out", function()
    local watched, watch = watcher()
    local completions <close> = lull.as_completed(core.forever, function()
      return watch {}
    end)
    lull.gather(completions)
    assert.equal(0, count_alive(watched))
  end)
end)

describe("failures that were printed", function()
  it("are dropped and counted, and the first is raised", function()
    local stdout, stderr = core.script(
      1,
      [[local watched = setmetatable({}, { __mode = "k" })
      for index = 1, 200 do
        watched[lull.spawn(error, "failure " .. index, 0)] = true
        lull.sleep(1)
      end
      for _ = 1, 3 do collectgarbage() end
      local alive = 0
      for _ in pairs(watched) do alive = alive + 1 end
      print(alive)]]
    )
    assert.is_true(tonumber(stdout) < 40, stdout)
    core.contains(stderr, "200 tasks failed", "failed: failure 1\n")
  end)

  for dropped, status in pairs { [0] = 0, [70] = 1 } do
    it("may still be awaited, with one dropped at " .. dropped, function()
      local _, stderr = core.script(
        status,
        ([[local tasks, dropped = {}, %d
        for index = 1, 100 do tasks[index] = lull.spawn(error, "failure " .. index, 0) end
        lull.sleep(1)
        tasks[dropped] = nil
        for _ = 1, 3 do collectgarbage() end
        for index, task in pairs(tasks) do
          assert(select(2, pcall(task.await, task)) == "failure " .. index)
          lull.dump()
        end]]):format(dropped)
      )
      assert.equal(status, core.count(stderr, "failed: failure 70\n"))
    end)
  end
end)

describe("a failure is printed while the program runs", function()
  local function reported(source)
    local _, stderr = core.script(0, source .. " lull.sleep(9) os.exit(0)")
    assert.equal(1, core.count(stderr, "lull: the cause"), stderr)
  end

  it("if as_completed woke a reader for it that was cancelled", function()
    reported [[local job = lull.spawn(function() lull.sleep(1) error("the cause", 0) end)
      local completions = lull.as_completed(job)
      local reader = lull.spawn(completions)
      lull.sleep(0) lull.sleep(1)
      reader:cancel()]]
  end)

  it("if as_completed never hands it out", function()
    reported [[lull.as_completed(function() end, function() error("the cause", 0) end)()]]
  end)

  it("if gather_settled times out later, which raises the timeout", function()
    reported [[local _, err = lull.try(lull.timeout, 5, lull.gather_settled,
        function() error("the cause", 0) end, function() lull.sleep(60) end)
      assert(lull.kind(err) == "timeout")]]
  end)
end)
