local command = require "spec.support.command"
local skip = require "spec.support.skip"

-- Runs a line of shell beside a_spec.lua, in which `run` starts busted with the helper.
local function busted(source, line)
  local folder <close> = command.folder()
  command.write_file(folder / "a_spec.lua", 'local lull = require "lull" ' .. source)
  local start = [[export LUA_CPATH="$(realpath %s)/?.so;;"; cd %s
    run() { lua5.4 "$(command -v busted)" --helper=lull.busted a_spec.lua; }
  ]]
  local result =
    command.shell(start:format(command.quote(command.build), folder.path) .. (line or "run"))
  result.tally =
    table.concat({ result.stdout:match "(%d+) succ.-(%d+) fail.-(%d+) err.-(%d+) pend" }, " ")
  return result
end

local RACE = [[
  it("passes", function() end)
  it("isn't (always) in order, #explore", function()
    local order = ""
    lull.gather(function() order = order .. "a" end, function()
      for _ = 1, 10 do lull.sleep(0) end
      order = order .. "b"
    end)
    assert.equal("ab", order)
  end)
]]

describe("the tag explore", function()
  it("runs a test and its hooks under 100 seeds, or N, in virtual time, as one test", function()
    local result = busted [[
      local runs = 0
      before_each(function() runs = runs + 1 end)
      teardown(function() io.stderr:write(runs) end)
      describe("#explore", function()
        it("a", function() lull.sleep(3600) end)
        it("b #explore=7", function() lull.spawn(type, 1) end)
        it("c", function() pending "later" end)
      end)
      it("#explorer", function() end)
    ]]
    assert.same({ "3 0 0 1", "109" }, { result.tally, result.stderr })
  end)

  it("fails once, with the seed, the story and a command that replays just that test", function()
    local first = "run --filter passes --filter=order >out; cat out >&2; "
    local result = busted(RACE, first .. [[eval "$(grep LULL_CHOICES= out)"]])
    assert.matches("1 success / 1 failure / 0 errors", result.stderr)
    assert.matches("seed %d+ failed.*it takes 1 departure.*ran before", result.stderr)
    assert.equal("0 1 0 0", result.tally)
  end)

  it("runs only the seed in LULL_SEED", function()
    local seed = busted(RACE).stdout:match "seed (%d+) failed"
    assert.matches(
      "seed " .. seed .. " failed",
      busted(RACE, "LULL_SEED=" .. seed .. " run").stdout
    )
    assert.equal("2 0 0 0", busted(RACE, "LULL_SEED=1 run").tally)
    assert.matches("LULL_SEED needs an integer", busted(RACE, "LULL_SEED=x run").stderr)
  end)

  it("is strict about all but stalls", function()
    local result = busted [[
      it("lost #explore=2", function()
        local task = lull.spawn(error, "it broke")
        lull.sleep(1)
        pcall(task.await, task)
      end)
      it("stalls #explore=1", function()
        lull.gather(function() os.execute "sleep 0.2" end, function() lull.sleep(0) end)
      end)
    ]]
    assert.equal("1 1 0 0", result.tally)
    assert.matches("it broke.*seed 1 failed", result.stdout)
  end)
end)

describe("the tag simulate", function()
  it("puts the test on the network in memory", function()
    local result = busted [[it("a #simulate", function()
      require("lull.sim").host("bank", function() end)
      lull.sleep(3600)
      assert.is_truthy(require("lull.net").resolve "bank")
    end)]]
    assert.equal("1 0 0 0", result.tally)
  end)
end)

describe("the tag timeout", function()
  for name, body in pairs {
    waits = "lull.sleep(math.huge)",
    spins = "while true do end",
    ["never ends #virtual"] = "while true do lull.sleep(1) end",
    ["never ends #explore"] = "while true do lull.sleep(0) end",
    ["catches its cancellation"] = "while true do pcall(lull.sleep, 1) end",
    ["spins in a shield"] = "lull.shield(function() while true do end end)",
  } do
    local it = name:find "spins" and skip.under("thread", "ThreadSanitizer holds signals back")
      or it
    it("fails a test that " .. name:gsub("#", "under ") .. ", with the tasks", function()
      local result = busted(([[
        after_each(function() lull.sleep(0) io.stderr:write "<after>" end)
        it("%s #timeout=0.2", function()
          lull.spawn({ name = "bystander" }, lull.sleep, math.huge) %s
        end)
        it("next #timeout=60", function() lull.sleep(0.01) end)
      ]]):format(name, body))
      assert.equal("1 1 0 0", result.tally)
      assert.matches(
        "a_spec.lua:%d: timed out after 0.2 s of real time\n.*bystander",
        result.stdout
      )
      assert.matches("<after>.*<after>", result.stderr)
    end)
  end
end)

describe("a tag with a bad value", function()
  it("is an error of its test", function()
    local result = busted [[it("#timeout=soon", print) it("#explore=0", print)]]
    assert.equal("0 0 2 0", result.tally)
    assert.matches("a_spec.lua:1: '#timeout=soon' needs.*'#explore=0' needs", result.stdout)
  end)
end)
