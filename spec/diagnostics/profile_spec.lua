local command = require "spec.support.command"
local skip = require "spec.support.skip"

local it_with_signals = skip.under("thread", "ThreadSanitizer holds signals back")

-- `os.time` lets ThreadSanitizer deliver signals.
local BURN = [[local function burn(seconds)
  local finish = os.clock() + seconds
  while os.clock() < finish do for _ = 1, 1000 do end os.time() end
end ]]

-- Returns a function that gives the milliseconds of the stacks that begin as a pattern says.
local function read_profile(path)
  local text = command.read_file(path)
  assert.is_truthy(utf8.len(text))
  return function(pattern)
    local sum = 0
    for line in text:gmatch "(.-)\n" do
      local stack, count = line:match "^([^;%c]+;%C*%D) ([1-9]%d*)$"
      assert(stack, line)
      if stack:find("^" .. pattern) then sum = sum + tonumber(count) end
    end
    return sum
  end
end

local function profile(source, code)
  local folder <close> = command.folder()
  local path = folder / "профиль 1"
  local result = command.script(BURN .. source, "--slow", "0", "--profile", path)
  assert.same({ code or 0, "" }, { result.code, result.stderr })
  return read_profile(path)
end

describe("the profile", function()
  it("gives each task's stacks their milliseconds of processor time", function()
    local time = profile [[
      local function heavy() burn(0.3) end
      local function light() burn(0.1) end
      lull.spawn({ name = "sleeper" }, lull.sleep, 0.2)
      lull.spawn({ name = "worker" }, function() heavy() lull.sleep(0) light() end)]]
    assert.near(300, time "worker;function %([^;]*:7%);heavy %([^;]*script.lua:4%);burn ", 60)
    assert.near(100, time "worker;[^;]*;light [^;]*;burn ", 50)
    assert.is_true(time "sleeper" < 50)
  end)

  it_with_signals("gives a long C call its whole time, and follows a coroutine", function()
    local time = profile [[
      coroutine.wrap(function()
        local finish = os.clock() + 0.2
        while os.clock() < finish do string.find(("a"):rep(3000), ".-b") end
      end)()]]
    assert.is_true(time "main;main chunk .*;function [^;]*:4%);find %[C%]$" > 120)
  end)

  it("keeps an odd name to one frame", function()
    local time = profile [[lull.spawn({ name = "а;б\n\27\255 %s 7" }, burn, 0.1)]]
    assert.is_true(time "а,б [^;]* %%s 7;function " > 50)
  end)

  it("cuts a deep stack short", function()
    local time = profile [[
      local function descend(depth) if depth == 0 then burn(0.1) else descend(depth - 1) end end
      descend(5000)]]
    assert.is_true(time "main;%(outer calls%);descend .*;burn " > 50)
  end)

  for ending, code in pairs {
    ["os.exit(3)"] = 3,
    ["os.exit(3, true)"] = 3,
    ["lull.exit(3)"] = 3,
    ["io.popen 'kill -TERM $PPID':close() lull.sleep(9)"] = 143,
  } do
    it("is written after " .. ending, function()
      assert.is_true(profile("burn(0.1) " .. ending, code) "main;.*burn " > 50)
    end)
  end

  it("is an option of lull.run, which can run again after a bad path", function()
    local folder <close> = command.folder()
    local result = command.plain_script(BURN .. ([[
      print(select(2, pcall(lull.run, { profile = %q }, print)))
      lull.run({ profile = %q }, burn, 0.1)]]):format(folder.path, folder / "p"))
    assert.matches("cannot write the profile to '.*': Is a directory", result.stdout)
    assert.is_true(read_profile(folder / "p") "main;function " > 50)
  end)

  it("reports a file that cannot take it", function()
    local result = command.script(BURN .. "burn(0.05)", "--profile", "/dev/full")
    assert.equal(0, result.code)
    assert.matches("cannot write the profile to '/dev/full': No space", result.stderr)
  end)

  it("never overwrites a script", function()
    local result = command.run { command.lull, "--profile", "absent.lua" }
    assert.equal(2, result.code)
    assert.matches("'--profile' needs a file to write", result.stderr, 1, true)
  end)
end)
