local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"

describe("require #virtual", function()
  local loads

  local function provide(loader)
    loads = 0
    package.preload.slow = function()
      loads = loads + 1
      return loader()
    end
  end

  local function load_slow()
    return (require "slow")
  end

  after_each(function()
    package.preload.slow, package.loaded.slow = nil, nil
  end)

  it("lets a module wait while it loads, and loads it once for several tasks", function()
    local module = {}
    provide(core.returns_after(1, module))
    local first, second = lull.gather(load_slow, load_slow)
    assert.is_true(first == module and second == module and load_slow() == module)
    assert.same({ 1, 1 }, { loads, lull.now() })
  end)

  it("has a waiting task try for itself when the first fails", function()
    provide(function()
      lull.sleep(1)
      return assert(loads > 1, "boom")
    end)
    local settled = lull.gather_settled(load_slow, load_slow, load_slow)
    assert.same({ false, true, true }, { settled[1].ok, settled[2].value, settled[3].value })
    assert.same({ 2, 2 }, { loads, lull.now() })
  end)

  it("leaves a module unloaded when it is cancelled", function()
    provide(core.returns_after(2, "module"))
    local second = lull.spawn(load_slow)
    assert.equal("timeout", core.kind_raised(lull.timeout, 1, load_slow))
    assert.same({ "module", 3 }, { second:await(), lull.now() })
  end)

  it("lets a task that waits for another's load be cancelled", function()
    provide(core.returns_after(5, "module"))
    local first = lull.spawn(load_slow)
    lull.sleep(1)
    assert.equal("timeout", core.kind_raised(lull.timeout, 1, load_slow))
    assert.same({ "module", 1 }, { first:await(), loads })
  end)

  it("lets a module's own tasks require it once it has registered itself", function()
    provide(function()
      package.loaded.slow = "early"
      return lull.gather(load_slow) .. " and late"
    end)
    assert.equal("early and late", load_slow())
  end)

  it("stops a module that requires itself as soon as Lua's own does", function()
    provide(load_slow)
    core.contains(core.raised(load_slow), "C stack overflow")
    assert.is_true(loads <= 200, loads)
  end)
end)

describe("require is otherwise Lua's own", function()
  local programs = {
    ["its results"] = [[
      package.preload.none = function(...) print(...) end
      package.preload.no = function() return false end
      package.preload.own = function(name) package.loaded[name] = "registered" end
      package.preload["5"] = function(name) return type(name) end
      for _, name in ipairs { "none", "no", "own", 5, "file" } do
        print(require(name))
        print(require(name))
      end]],
    ["a module that is missing"] = [[print(pcall(function() require "no.such" end))]],
    ["a module that does not compile"] = [[print(pcall(function() require "broken" end))]],
    ["a module that fails"] = [[
      package.preload.bad = function() error "text" end
      for _ = 1, 2 do print(pcall(require, "bad")) end
      package.preload.blaming = function() error("text", 2) end
      print(package.loaded.bad, pcall(require, "blaming"))]],
    ["bad arguments"] = [[
      print(pcall(function() require(nil) end))
      print(pcall(function() require(io.stdout) end))
      package.searchers = nil
      print(pcall(function() require "any" end))]],
    ["a searcher of the script's"] = [[
      table.insert(package.searchers, 1, function(name) return string.rep, 2 end)
      print(require "twice")]],
    ["a script that has removed the globals"] = [[
      local print, require, pcall, G = print, require, pcall, _G
      for name in next, G do G[name] = nil end
      print(require "file")
      print((pcall(require, "missing")))]],
  }
  for name, source in pairs(programs) do
    it("with " .. name, function()
      local folder <close> = command.folder()
      command.write_file(folder / "file.lua", "return ...")
      command.write_file(folder / "broken.lua", "return (")
      local paths = ("package.path, package.cpath = %q, '' "):format(folder / "?.lua")
      command.write_file(folder / "script.lua", paths .. source)
      local stock = command.run { "lua5.4", folder / "script.lua" }
      assert.equal(0, stock.code, stock.stderr)
      assert.same(stock, command.run { "lua5.4", "-l", "lull", folder / "script.lua" })
      assert.same(stock, command.run { command.lull, folder / "script.lua" })
    end)
  end
end)
