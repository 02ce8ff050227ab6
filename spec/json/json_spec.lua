-- lull.json among the rest: loading, workers, finalizers and locales.
local command = require "spec.support.command"
local json = require "lull.json"
local lull = require "lull"

describe("lull.json", function()
  it("loads simdjson only at its first use, under the command and under lua5.4", function()
    local source = [[
      local json = require "lull.json"
      local function is_loaded()
        return io.open("/proc/self/maps"):read("a"):find "libsimdjson" ~= nil
      end
      print(is_loaded(), json.decode("[1]")[1], is_loaded())
    ]]
    assert.equal("false\t1\ttrue\n", command.script(source).stdout)
    assert.equal("false\t1\ttrue\n", command.plain_script(source).stdout)
  end)

  it("can be required before lull", function()
    local result = command.run { "lua5.4", "-e", 'print(require("lull.json").encode { 1 })' }
    assert.equal("[1]\n", result.stdout)
  end)

  for _, name in ipairs { "to_thread", "to_process" } do
    it("works in " .. name .. ", and its arrays and nulls survive the way", function()
      local text = '[[],{},null,[1.0,{"a":[]}]]'
      assert.equal(text, lull[name](json.encode, json.decode(text)))
      assert.equal(text, json.encode(lull[name](json.decode, text)))
    end)
  end

  it("can be used by a finalizer that runs in the middle of a call", function()
    local result = command.script [[
      local json = require "lull.json"
      local text, inner = "[" .. ('{"a":"b","c":[1]}'):rep(5000, ",") .. "]", 0
      local function arm()
        setmetatable({}, { __gc = function()
          inner = inner + #json.decode(json.encode { "inner" })
          if text then arm() end
        end })
      end
      collectgarbage "generational"
      arm()
      print(json.encode(json.decode(text), { sort = true }) == text, inner > 0)
      text = nil
    ]]
    assert.equal("true\ttrue\n", result.stdout, result.stderr)
  end)

  it("reads and writes a point in a locale that has a comma", function()
    local folder <close> = command.folder()
    command.write_file(folder / "source", 'LC_NUMERIC\ndecimal_point ","\nEND LC_NUMERIC\n')
    command.run { "localedef", "--force", "-i", folder / "source", folder / "comma" }
    local source = [[
      assert(os.setlocale("comma", "numeric"))
      local json = require "lull.json"
      print(0.5, json.encode(json.decode "[0.5,1.5e300,100000000000000000000]"))
      print(select(2, json.decode "1.5e999"))
    ]]
    command.write_file(folder / "script.lua", source)
    local result =
      command.run { "env", "LOCPATH=" .. folder.path, command.lull, folder / "script.lua" }
    assert.matches("^0,5\t%[0.5,1.5e%+300,1e%+20%]\n.*too large", result.stdout .. result.stderr)
  end)
end)
