local command = require "spec.support.command"
local workers = require "spec.support.workers"

local ZOO = [[
  local zoo = { Tag = {}, settings = { size = 1 }, Animal = {}, Cat = {} }
  zoo.Animal.__index = zoo.Animal
  zoo.Cat.__index = zoo.Cat
  setmetatable(zoo.Cat, zoo.Animal)
  function zoo.Animal.eats() return "yes" end
  zoo.Logged = { __index = {}, file = io.stderr }
  return zoo]]

for _, kind in ipairs(workers.kinds) do
  -- Runs `source`, which has the module `zoo`, and `run` for this kind of worker.
  local function prints(expected, source)
    local folder <close> = command.folder()
    command.write_file(folder / "zoo.lua", ZOO)
    local prelude = [[package.path = %q local zoo, run = require "zoo", lull.to_%s
      local function echo(...) return ... end ]]
    local result =
      command.script(prelude:format(folder / "?.lua", kind.name) .. source, "--slow", 0)
    assert.same({ code = 0, stdout = expected .. "\n", stderr = "" }, result)
  end

  describe("a class that goes to a " .. kind.name, function()
    it("is the module's own on both sides", function()
      prints(
        "true\ttrue\ttrue\tyes\ttrue",
        [[local function check(name)
          local same, back = run(function(object)
            return getmetatable(object) == zoo[name], { object, object }
          end, setmetatable({}, zoo[name]))
          return same and getmetatable(back[1]) == zoo[name] and back[1] == back[2]
        end
        local Cat = zoo.Cat
        local _, err = pcall(run, function() error(setmetatable({}, Cat)) end)
        print(check "Tag", check "Cat", check "Logged", err.eats(), getmetatable(err) == Cat)]]
      )
    end)

    it("is not confused with a module's data, which is copied", function()
      prints("2", "zoo.settings.size = 2 print(run(rawget, zoo.settings, 'size'))")
    end)

    it("is copied if the other side has no such class, or not all of it", function()
      prints(
        "1\t2\t3\t4",
        [[package.loaded.only_here = { Class = { __index = { n = 1 } } }
        zoo.Added = { __index = { n = 2 } }
        function zoo.Cat.purr() return 3 end
        local function n(object) return object.n or object.purr() end
        local function of(class) return run(n, setmetatable({}, class)) end
        local old = zoo.Animal
        local a, b, c = of(package.loaded.only_here.Class), of(zoo.Added), of(zoo.Cat)
        old.n, zoo.Animal = 4, {}
        print(a, b, c, of(old))]]
      )
    end)
  end)

  describe("a light userdata that goes to a " .. kind.name, function()
    it("arrives if it means the same there", function()
      prints(
        "true\t" .. (kind.name == "thread" and "true" or "cannot copy a light userdata"),
        [[local null = require("lull.json").null
        local pointer = debug.upvalueid(function() return zoo end, 1)
        local ok, back = pcall(run, echo, pointer)
        print(run(echo, { null })[1] == null, ok and back == pointer or back:match "cannot[%a ]*")]]
      )
    end)
  end)
end
