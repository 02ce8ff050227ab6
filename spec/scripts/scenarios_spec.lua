local command = require "spec.support.command"

local function lines(text)
  return text:gsub(" / ", "\n") .. "\n"
end

local function socket_lines()
  local chunk_sizes, output = { 1024, 2048, 512 }, {}
  for ending, number in ("1 2 3 1 2 3 1 F2 3 1 3 F1 3 3 3 3 F3"):gmatch "(F?)(%d)" do
    local event = ending == "F" and "finished"
      or ("read %d bytes"):format(chunk_sizes[tonumber(number)])
    output[#output + 1] = ("socket %d: %s\n"):format(number, event)
  end
  return table.concat(output) .. "total: t=4\n"
end

local expected = {
  sockets = socket_lines(),
  toy_scheduler = socket_lines(),
  dead_consumer = lines "watchdog noticed at 1.0 s: bad item 5 / each noticed at 0.4 s: bad item 5",
  blocking_gather = lines "alpha start t=0 / alpha finish t=2 / beta start t=2 / beta finish t=4"
    .. lines "gamma start t=4 / gamma finish t=6",
  async_gather = lines "alpha start t=0 / beta start t=0 / gamma start t=0"
    .. lines "alpha finish t=2 / beta finish t=2 / gamma finish t=2",
  request_pc = lines "request_pc on a list: pages 1 2 3 4 5 6 done at 1.0 s"
    .. lines "request_pc on a generator: pages 1 2 3 4 5 6 done at 1.3 s"
    .. lines "lull.each on a list: pages 1 2 3 4 5 6 done at 1.0 s"
    .. lines "lull.each on a generator: pages 1 2 3 4 5 6 done at 1.3 s",
  silent_hang = lines "all 10 items are queued: waiting for join / caught a deadlock at 0.8 s",
  many_sleepers = lines "10000 sleepers done at 1.0 s",
  heartbeat_blocked = lines "blocking for 3 s / back at t=3",
  heartbeat_alive = lines "pausing for 3 s / tick t=1 / tick t=2 / back at t=3",
}

local function path_of(name)
  return "scripts/scenarios/" .. name .. ".lua"
end

local function run_virtual(name, ...)
  local words = { command.lull, "--virtual-time", ... }
  words[#words + 1] = path_of(name)
  local result = command.run(words)
  assert.equal(0, result.code, result.stderr)
  return result
end

-- Checks one pattern of producer_consumer.lua, whose order depends on random times.
local function check_pool(text, stages)
  local stage_of, at_work, most_at_work, count = {}, 0, 0, 0
  for line in text:gmatch "[^\n]+" do
    local stage, item = line:match "^(%a+) (%d+)$"
    stage_of[item] = (stage_of[item] or 0) + 1
    assert.equal(stages[stage_of[item]], stage)
    at_work = at_work + (({ consuming = 1, consumed = -1 })[stage] or 0)
    most_at_work, count = math.max(most_at_work, at_work), count + 1
  end
  for item = 1, 10 do
    assert.equal(#stages, stage_of[tostring(item)])
  end
  assert.equal(10 * #stages, count)
  assert.is_true(most_at_work <= 3)
  return most_at_work
end

local function check_producer_consumer(output)
  local first, second = output:match "^pattern A\n(.*)pattern B\n(.*)$"
  assert.equal(3, check_pool(first, { "consuming", "consumed" }))
  check_pool(second, { "producing", "consuming", "consumed" })
end

describe("in virtual time, the scenario", function()
  for name, output in pairs(expected) do
    it(name .. " prints its lesson", function()
      assert.equal(output, run_virtual(name).stdout)
    end)
  end

  it("producer_consumer consumes each item once, three at a time", function()
    for seed = 1, 3 do
      check_producer_consumer(run_virtual("producer_consumer", "--seed", seed).stdout)
    end
  end)

  it("dead_consumer shows the consumer's stack", function()
    assert.matches("bad item 5.*dead_consumer%.lua:%d+", run_virtual("dead_consumer").stderr)
  end)

  it("silent_hang shows the consumer's error, and the wait that cannot end", function()
    assert.matches(
      "bad item 5.*deadlock.*queue.*silent_hang%.lua:%d+",
      run_virtual("silent_hang").stderr
    )
  end)

  for _, name in ipairs { "blocking_storage", "health_check", "http_clients" } do
    it(name .. " says that it needs real time", function()
      assert.matches("^This scenario needs real time[^\n]*\n$", run_virtual(name).stdout)
    end)
  end

  it("that waits properly draws no warning", function()
    for _, name in ipairs { "sockets", "toy_scheduler", "async_gather", "heartbeat_alive" } do
      assert.equal("", run_virtual(name, "--slow", "1000").stderr)
    end
  end)
end)

describe("the guide", function()
  it("has every scenario in its table, with a star if it needs real time", function()
    local guide = command.read_file "docs/guide.md"
    for path in command.shell("ls scripts/scenarios/*").stdout:gmatch "%S+" do
      local star = command.read_file(path):find "needs real time" and " *" or ""
      assert.matches(("(../%s)%s |"):format(path, star), guide, 1, true)
    end
  end)
end)

describe("the scenario blocking_storage", function()
  it("has no tick during any of its steps, and draws a warning", function()
    local result = command.run { command.lull, path_of "blocking_storage" }
    assert.equal(0, result.code, result.stderr)
    local none = "0 ticks, where [1-9]%d* were due\n"
    assert.matches(("^file: %shash: %squery: %s$"):format(none, none, none), result.stdout)
    assert.matches("blocking_storage.lua:%d+: warning: .*blocked", result.stderr)
  end)
end)

-- A loaded machine can make anything later, but nothing earlier or out of order.
describe("in real time, the scenario", function()
  local outputs = {}

  lazy_setup(function()
    local pipes = { producer_consumer = true }
    for name in pairs(expected) do
      pipes[name] = true
    end
    for name in pairs(pipes) do
      local line = "timeout 120 %s %s 2>/dev/null || echo failed"
      pipes[name] = assert(io.popen(line:format(command.quote(command.lull), path_of(name))))
    end
    for name, pipe in pairs(pipes) do
      outputs[name] = pipe:read "a"
      pipe:close()
    end
  end)

  local function split_times(text)
    local times = {}
    local function take(time)
      times[#times + 1] = tonumber(time)
      return ""
    end
    return text:gsub("t=(%d+)", take):gsub("at ([%d.]+) s", take), times
  end

  local function check_no_earlier(wanted, output)
    local wanted_text, wanted_times = split_times(wanted)
    local text, times = split_times(output)
    assert.equal(wanted_text, text)
    for index, time in ipairs(wanted_times) do
      assert.is_true(times[index] >= time, output)
    end
  end

  for name, output in pairs(expected) do
    if name ~= "heartbeat_alive" then
      it(name .. " prints the same lines, and no earlier", function()
        check_no_earlier(output, outputs[name])
      end)
    end
  end

  it("heartbeat_alive ticks, but never a third time", function()
    local one_tick_late = lines "pausing for 3 s / tick t=1 / back at t=3"
    local _, ticks = outputs.heartbeat_alive:gsub("tick", "")
    check_no_earlier(
      ticks == 1 and one_tick_late or expected.heartbeat_alive,
      outputs.heartbeat_alive
    )
  end)

  it("producer_consumer consumes each item once, three at a time", function()
    check_producer_consumer(outputs.producer_consumer)
  end)
end)
