-- Lua's own ways around the scheduler: what was taken before lull loaded, and what catches in C.
local command = require "spec.support.command"
local lull = require "lull"

local function run_plain(source)
  local folder <close> = command.folder()
  command.write_file(folder / "script.lua", source)
  return command.run { "lua5.4", folder / "script.lua" }
end

describe("a coroutine.wrap taken before lull was loaded", function()
  for _, block in ipairs { "lull.timeout(5, coroutine.yield)", "lull.shield(coroutine.yield)" } do
    it("cannot yield out of " .. block, function()
      local result = run_plain(([[
        local wrap = coroutine.wrap
        local lull = require "lull"
        lull.run(lull.group, function()
          print(pcall(wrap(function() %s end)))
          collectgarbage()
          lull.sleep(0)
        end)]]):format(block))
      assert.equal(0, result.code, result.stderr)
      assert.matches("^false\t.*yield across", result.stdout)
    end)
  end

  it("is named when a wait fails under it", function()
    local result = run_plain [[
      local wrap = coroutine.wrap
      local lull = require "lull"
      lull.run(function() wrap(function() lull.timeout(5, lull.sleep, 0) end)() end)]]
    assert.equal(1, result.code)
    assert.matches("taken before lull was loaded", result.stderr)
  end)
end)

describe("an error that load returns #virtual", function()
  local chunks = {
    ["from its reader"] = function()
      error "no more"
    end,
    ["from its parser"] = "return " .. ("("):rep(300),
  }
  for name, chunk in pairs(chunks) do
    local function load_and_sleep()
      assert.is_nil(load(chunk))
      lull.sleep(2)
    end

    it(name .. " does not come back in place of a timeout", function()
      assert.equal("timeout", lull.kind(select(2, pcall(lull.timeout, 1, load_and_sleep))))
    end)

    it(name .. " does not come back through lull.try", function()
      local _, err = pcall(lull.timeout, 1, lull.try, load_and_sleep)
      assert.equal("timeout", lull.kind(err))
    end)
  end

  it("leaves load's arguments and results as they are", function()
    assert.equal(7, load("return x", "=x", "t", { x = 7 })())
    assert.equal(print, load "return print"())
    assert.error_matches(function()
      load {}
    end, "bad argument #1 to 'load'")
  end)
end)

describe("the warning about swallowing", function()
  it("is not given for a cancellation that passes through many groups", function()
    local result = command.script(
      [[
      local function nest(depth)
        lull.sleep(depth > 0 and 0 or math.huge)
        lull.group(function() nest(depth - 1) end)
      end
      print(lull.kind(select(2, lull.try(lull.timeout, 1, nest, 150))))]],
      "--virtual-time"
    )
    assert.same({ code = 0, stdout = "timeout\n", stderr = "" }, result)
  end)
end)
