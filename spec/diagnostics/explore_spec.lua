local command = require "spec.support.command"

local race = [[
  local function race()
    local order = ""
    lull.gather(function() order = order .. "a" end, function() order = order .. "b" end)
    if order ~= "ab" then error("the order was " .. order) end
  end
]]

local function output_of(source)
  local result = command.plain_script(source)
  assert.equal(0, result.code, result.stderr)
  return result.stdout
end

describe("lull.explore", function()
  it("runs each seed once, on the virtual clock", function()
    local output = output_of [[
      local drawn = {}
      lull.explore(20, function()
        lull.sleep(3600)
        drawn[#drawn + 1] = math.random(1 << 40)
      end)
      for seed, number in ipairs(drawn) do
        assert(number == lull.run({ seed = seed }, math.random, 1 << 40))
      end
      print(#drawn)
    ]]
    assert.equal("20\n", output)
  end)

  it("stops at the first seed that fails, and gives the call that replays it", function()
    local output = output_of(race .. [[
      lull.run(race)
      local runs = 0
      local _, message = pcall(lull.explore, 100, function() runs = runs + 1 race() end)
      assert(message:find("^seed " .. runs .. " failed"), message)
      local replay = load(message:match "replay it with (.*)", "", "t", { lull = lull, fn = race })
      for _ = 1, 10 do assert(not pcall(replay)) end
      print(message)
    ]])
    assert.matches("^seed %d+ failed: .*script%.lua:4: the order was ba\n", output)
    assert.matches("script%.lua:4: in [^\n]*'race'", output)
  end)

  it("counts a deadlock and a failure never awaited", function()
    local output = output_of [[
      print(select(2, pcall(lull.explore, 5, function() lull.queue():get() end)))
      local function odd() lull.spawn(error, { message = "odd" }) end
      print(select(2, pcall(lull.explore, 5, odd)))
    ]]
    assert.matches("^seed 1 failed: the run ended in a deadlock\n.*\nseed 1 failed: odd\n", output)
  end)

  it("names the seed whatever the error value", function()
    local output = output_of [[
      local sulky = setmetatable({}, { __tostring = error })
      for _, value in ipairs { false, 42, {}, sulky } do
        print((select(2, pcall(lull.explore, 5, function() error(value) end)):match "^seed 1 "))
      end
    ]]
    assert.equal(("seed 1 \n"):rep(4), output)
  end)

  for arguments, message in pairs {
    ["print"] = "bad argument #1 to 'explore' (integer expected, got function)",
    ["1.5, print"] = "bad argument #1 to 'explore' (integer expected, got number)",
    ["0, print"] = "bad argument #1 to 'explore' (at least one seed expected, got 0)",
    ["3"] = "bad argument #2 to 'explore' (function expected, got nil)",
  } do
    it("refuses (" .. arguments .. ") at the caller's line", function()
      local result = command.plain_script("lull.explore(" .. arguments .. ")")
      assert.matches("script.lua:1: " .. message, result.stderr, 1, true)
    end)
  end

  it("refuses to run inside a task", function()
    local result = command.script "lull.explore(3, print)"
    assert.equal(1, result.code)
    assert.matches("script%.lua:1: 'explore' .* inside a task .*%-%-explore", result.stderr)
  end)
end)
