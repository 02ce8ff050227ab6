local command = require "spec.support.command"
local lull = require "lull"
local workers = require "spec.support.workers"

local function echo(...)
  return ...
end

local function nested(depth)
  local value = {}
  for _ = 2, depth do
    value = { inner = value }
  end
  return value
end

-- Puts a module where `require` finds it, until the result is closed.
local function module_file(name, source)
  local folder, path = command.folder(), package.path
  command.write_file(folder / (name .. ".lua"), source)
  package.path = folder / "?.lua;" .. path
  return lull.defer(function()
    local _ <close> = folder
    package.path, package.loaded[name] = path, nil
  end)
end

for _, kind in ipairs(workers.kinds) do
  local run = kind.run

  local function refusal(...)
    local ok, message = pcall(run, ...)
    assert.is_false(ok)
    return message
  end

  describe("copying to a " .. kind.name, function()
    it("keeps nils and the count of values", function()
      assert.same({ n = 0 }, table.pack(run(echo)))
      assert.same({ nil, false, nil, n = 3 }, table.pack(run(echo, nil, false, nil)))
      local bytes = ("x"):rep(5000)
      assert.equal(bytes, string.char(run(echo, bytes:byte(1, -1))))
    end)

    it("keeps numbers exactly", function()
      local one, float, least, zero, nan = run(echo, 1, 1.0, math.mininteger, -0.0, 0 / 0)
      assert.same({ "integer", "float" }, { math.type(one), math.type(float) })
      assert.equal(math.mininteger, least)
      assert.equal(-math.huge, 1 / zero)
      assert.is_true(nan ~= nan)
    end)

    it("carries a large string, and only once however often it occurs", function()
      local text, list = ("\0\255\r\n"):rep(1 << 20), {}
      for index = 1, 2000 do
        list[index] = text
      end
      local copy, is_one_string = run(function()
        return list[2000], ("%p"):format(list[1]) == ("%p"):format(list[2000])
      end)
      assert.is_true(copy == text and is_one_string)
    end)

    it("keeps cycles and shared parts, across upvalues and arguments", function()
      local ring = {}
      ring.next = { next = ring, [ring] = true }
      assert.is_true(run(function(argument)
        return argument == ring and ring.next.next == ring and ring.next[ring]
      end, ring))
    end)

    it("keeps metatables, and copies without running them", function()
      local Point = { __metatable = "hidden", __pairs = error, __len = error, __newindex = error }
      Point.__index = Point
      function Point:sum()
        return self.x + self.y
      end
      local point, sum = run(function(copy)
        return copy, copy:sum()
      end, setmetatable({ x = 1, y = 2 }, Point))
      assert.same({ 3, 3, "hidden" }, { sum, point:sum(), getmetatable(point) })
    end)

    it("runs a table that can be called", function()
      assert.equal(7, run(setmetatable({ 7 }, { __call = rawget }), 1))
    end)

    it("keeps shared upvalues shared, and the caller's untouched", function()
      local count = 0
      local function bump()
        count = count + 1
      end
      local function read()
        return count
      end
      local bump_copy, read_copy = run(function()
        bump()
        return bump, read
      end)
      bump_copy()
      assert.same({ 2, 0 }, { read_copy(), count })
    end)

    it("sets every upvalue, wherever _ENV is among them", function()
      local first, absent = 2, nil
      local function power(n)
        return n == 0 and 1 or first * power(n - 1)
      end
      assert.same({ 8, "nil" }, {
        run(function()
          return power(3), absent or type(absent)
        end),
      })
    end)

    it("copies an _ENV of the caller's own", function()
      assert.same({ 5 }, { run(load("return answer, print", "=sandbox", "t", { answer = 5 })) })
    end)

    it("runs a stripped function", function()
      assert.equal("ab", run(load(string.dump(load "return table.concat{...}", true)), "a", "b"))
    end)

    it("takes its copy at the call, not when the job starts", function()
      local folder <close> = command.folder()
      local pool <close> = kind.pool { size = 1 }
      local value = { "at the call" }
      lull.spawn(pool.run, pool, workers.expect, folder / "go")
      local queued = lull.spawn(pool.run, pool, echo, value)
      lull.sleep(0)
      value[1] = "later"
      workers.mark(folder / "go")
      assert.same({ "at the call" }, queued:await())
    end)

    it("sends the standard libraries, their functions and lull by name", function()
      local values = { _G, string, math.floor, print, require, coroutine.wrap, lull, lull.gather }
      for index, copy in ipairs(run(echo, values)) do
        assert.equal(values[index], copy)
      end
      assert.equal("  7", run(string.format, "%3d", 7))
    end)

    it("sends a C module and its functions by name", function()
      local lpeg = require "lpeg"
      local match = lpeg.match
      local function digits(text)
        return match(lpeg.C(lpeg.R "09" ^ 1), text)
      end
      assert.equal("42", run(digits, "42nd"))
    end)

    it("loads a Lua module afresh, from the caller's path, also one loaded late", function()
      run(echo, {})
      local _ <close> = module_file(
        "late_module",
        [[local M, file = { calls = 0 }, io.stdout
          function M.call() M.calls = M.calls + 1 return M.calls, io.type(file) end
          return M]]
      )
      local module = require "late_module"
      module.calls = 100
      local pool <close> = kind.pool { size = 1 }
      assert.same({ 1, "file" }, { pool:run(module.call) })
      assert.equal(module, pool:run(echo, module))
    end)

    it("sends a module that is a function by name", function()
      local _ <close> =
        module_file("one_function", "local f = io.stdin return function() return f ~= nil end")
      assert.is_true(run((require "one_function")))
    end)

    it("lets a module look for the global that it defines", function()
      local _ <close> =
        module_file("old_style", "OldStyle = OldStyle or { size = 3 } return OldStyle")
      local module = require "old_style"
      finally(function()
        rawset(_G, "OldStyle", nil)
      end)
      assert.equal(3, run(rawget, module, "size"))
    end)

    it("names a module or a function that the worker cannot find", function()
      package.loaded.only_here = {}
      local _ <close> = module_file("patched", "return {}")
      require("patched").extra = function() end
      local missing, lacking =
        refusal(echo, package.loaded.only_here), refusal(require("patched").extra)
      package.loaded.only_here = nil
      assert.matches("module 'only_here' not found", missing, 1, true)
      assert.matches("function 'extra' crosses by name, but module 'patched' lacks it", lacking)
    end)

    it("gives each job the caller's paths, whatever the last one did to its own", function()
      local pool <close> = kind.pool { size = 1 }
      local function swap_paths()
        local paths = { package.path, package.cpath }
        package.path, package.cpath = package.path:upper(), nil
        return paths
      end
      for _ = 1, 2 do
        assert.same({ package.path, package.cpath }, pool:run(swap_paths))
      end
    end)

    it("names a global that stayed behind, for as long as the caller has it", function()
      local read = load "return left_behind"
      assert.is_nil(run(read))
      rawset(_G, "left_behind", false)
      local message = refusal(read)
      local part, number, joined = run(load "return left, _G[1], _G['left_behind\\0']")
      rawset(_G, "left_behind", nil)
      assert.matches(":1: global 'left_behind' is not copied", message, 1, true)
      assert.same({}, { part, number, joined, (run(read)) })
    end)

    it("refuses what cannot be copied at the caller's line, naming the upvalue", function()
      local file = io.stdout
      local function job()
        return file
      end
      local line = debug.getinfo(1, "l").currentline + 2
      local _, message = pcall(function()
        run(job)
      end)
      local form =
        ":%d: bad argument #1 to 'to_%s' (cannot copy a FILE* userdata at upvalue 'file')"
      assert.matches(form:format(line, kind.name), message, 1, true)
    end)

    it("gives the way to what it refuses", function()
      local thread, state = coroutine.create(echo), { log = { io.stdout } }
      local function helper()
        return state
      end
      local cases = {
        { thread, "a coroutine)" },
        { { a = { [2] = { ["b c"] = thread } } }, [[a coroutine at field 'a[2]["b c"]')]] },
        { { set = { [thread] = true } }, "a coroutine at field 'set', a key)" },
        { setmetatable({}, { x = thread }), "a coroutine at its metatable, field 'x')" },
        { { f = helper }, "a FILE* userdata at field 'f', upvalue 'state.log[1]')" },
        { { setmetatable({}, { __gc = echo }) }, "a table with __gc at field '[1]')" },
        {
          { words = ("a"):gmatch "a" },
          "a C function that is in no loaded module at field 'words')",
        },
        { { lull.queue() }, "a lull.Queue userdata at field '[1]')" },
      }
      for _, case in ipairs(cases) do
        local expected = ("#3 to 'to_%s' (cannot copy %s"):format(kind.name, case[2])
        assert.matches(expected, refusal(echo, 1, case[1]), 1, true)
      end
    end)

    it("refuses a result or an error that cannot come back", function()
      local result = refusal(load "return 1, { out = io.stdout }")
      assert.matches("bad result #2 (cannot copy a FILE* userdata at field 'out')", result, 1, true)
      assert.matches("copying_spec.lua:", result, 1, true)
      local raised = refusal(function()
        error(setmetatable({ out = io.stdout }, { __tostring = load "return 'disk full'" }))
      end)
      assert.matches(
        "bad error value (cannot copy a FILE* userdata at field 'out'): disk full",
        raised,
        1,
        true
      )
    end)

    it("takes nesting to 1,000 and no further", function()
      local deepest = nested(1000)
      local copy, depth = run(function()
        return deepest
      end), 0
      while copy do
        copy, depth = copy.inner, depth + 1
      end
      assert.equal(1000, depth)
      local message = refusal(echo, nested(1001))
      assert.matches("cannot copy nesting more than 1000 levels deep at field 'inner.", message)
      assert.is_true(#message < 400)
    end)

    it("measures nesting by the shortest way", function()
      local nodes = {}
      for index = 5000, 1, -1 do
        nodes[index] = { next = nodes[index + 1] }
      end
      local copy = run(echo, nodes)
      assert.equal(copy[5000], copy[4999].next)
    end)
  end)
end

describe("copying in a script", function()
  it("knows a standard function after something has taken its place", function()
    local result = command.run {
      "lua5.4",
      "-e",
      [[local wrap, write = coroutine.wrap, print
        local lull = require "lull"
        function print(...) write("patched", ...) end
        lull.run(function()
          print(lull.to_thread(function() return wrap(function() return 1 end)() end))
          lull.to_thread(print, 2)
        end)]],
    }
    assert.same({ code = 0, stdout = "patched\t1\npatched\t2\n", stderr = "" }, result)
  end)

  it("copies what the script adds to a library or a module", function()
    local result = command.script [[
      local lpeg = require "lpeg"
      function string.twice(text) return text .. text end
      function lpeg.mine() return "mine" end
      function global() return "global" end
      print(lull.to_thread(string.twice, "a"), lull.to_thread(lpeg.mine), lull.to_thread(global))
    ]]
    assert.equal("aa\tmine\tglobal\n", result.stdout, result.stderr)
  end)

  it("gives a worker the global lull if the caller has it", function()
    local result = command.script [[
      print(lull.to_thread(load "return lull"))
      _G.lull = lull
      print(lull.to_thread(load "return lull") == lull)
    ]]
    assert.equal("nil\ntrue\n", result.stdout, result.stderr)
  end)
end)
