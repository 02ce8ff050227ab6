-- Programs that use nothing of lull's get from it what they get from lua5.4.
local command = require "spec.support.command"
local core = require "spec.support.core"

local PRELUDE = [[local function closing(fn) return setmetatable({}, { __close = fn }) end ]]

local programs = {
  ["os.exit from a coroutine, a callback and a protected call"] = [[
    KEPT = setmetatable({}, { __gc = function() print "finalizer" end })
    local _ <close> = closing(function(_, err) print("outer", err) end)
    local _ <close> = closing(function() error("failing", 0) end)
    pcall(function()
      local _ <close> = closing(function(_, err) print("inner", err) collectgarbage() end)
      coroutine.wrap(function()
        local _ <close> = closing(function() print "of the coroutine" end)
        string.gsub("x", ".", function() os.exit(3, true) end)
      end)()
    end)]],
  ["os.exit from a handler that it runs"] = [[
    local _ <close> = closing(function() print "outer" end)
    local _ <close> = closing(function() os.exit(4, true) end)
    os.exit(3, true)]],
  ["os.exit that does not close"] = [[local _ <close> = closing(print) os.exit(false)]],
  ["the levels of require"] = [[
    print(pcall(require, "not_installed") or select(2, pcall(require, "no")):match "^[^\n]*")
    for level = 1, 4 do
      package.preload.retired = function() error("text", level) end
      print(pcall(function() local _ = require "retired" end))
    end
    package.preload.tracing = function() print(debug.traceback()) end
    require "tracing"]],
  ["require without strings' methods"] = [[
    getmetatable("").__index, string.format, table.concat = nil
    package.path, package.cpath = "/none/?.lua", ""
    print(pcall(require, "missing"))
    print(pcall(require, {}))]],
  ["the traceback of a coroutine at each level"] = [[
    local function descend(left)
      if left == 0 then coroutine.yield(print(debug.traceback("in", 2))) error "text" end
      descend(left - 1)
    end
    for _, depth in ipairs { 0, 3, 19, 20, 21, 22, 60 } do
      local co = coroutine.create(function() return descend(depth) end)
      for _ = 1, 2 do
        coroutine.resume(co)
        for level = -1, 5 do print(debug.traceback(co, "text", level)) end
        print(debug.traceback(co, nil, 100), debug.traceback(co, 5), debug.traceback(co, true))
      end
    end]],
  ["the frames of a coroutine"] = [[
    local function inner() coroutine.yield() error "text" end
    local co = coroutine.create(function() inner() end)
    for _ = 1, 2 do
      coroutine.resume(co)
      for level = 0, 4 do
        local frame = debug.getinfo(co, level) or {}
        print(frame.name, frame.namewhat, frame.currentline, frame.what, frame.func == inner)
      end
    end]],
  ["a traceback of an error from coroutine.wrap"] = [[
    print(xpcall(coroutine.wrap(function() error "text" end), debug.traceback))]],
  ["an error that a handler replaces in a coroutine"] = [[
    print(pcall(coroutine.wrap(function()
      local _ <close> = closing(function() error "second" end)
      error "first"
    end)))]],
  ["coroutines that nest without end"] = [[
    local function descend() return select(2, coroutine.resume(coroutine.create(descend))) end
    print(descend():match "C stack overflow")
    print(select(2, xpcall(error, error)), coroutine.close(coroutine.create(print)))]],
  ["coroutines that nest deeply"] = [[
    local function descend(left, ...)
      if left == 0 then return coroutine.yield(...) end
      return coroutine.yield(coroutine.wrap(descend)(left - 1, ...))
    end
    print(coroutine.wrap(descend)(170, "a", nil))]],
}

describe("as under lua5.4:", function()
  for name, source in pairs(programs) do
    it(name, function()
      local folder <close> = command.folder()
      command.write_file(folder / "script.lua", PRELUDE .. source)
      local stock = command.run { "lua5.4", folder / "script.lua" }
      assert.equal("", stock.stderr)
      assert.same(stock, command.run { command.lull, folder / "script.lua" })
      assert.same(stock, command.run { command.lull, "-e", "", folder / "script.lua" })
    end)
  end
end)

describe("os.exit(code, true) in another task", function()
  it("closes that task's variables and then the script's, though the script waits", function()
    local stdout = core.script(3, PRELUDE .. [[local queue = lull.queue()
      local _ <close> = lull.defer(function() print(queue:try_put "item", queue:try_get()) end)
      lull.spawn(function()
        local _ <close> = closing(function() print "task" end)
        os.exit(3, true)
      end)
      queue:get()]])
    assert.equal("task\ntrue\titem\n", stdout)
  end)
end)

describe("handlers that nest coroutines without end", function()
  it("do not overflow the C stack", function()
    local source = PRELUDE
      .. [[local function nest()
        coroutine.wrap(function() local _ <close> = closing(nest) error "boom" end)()
      end
      print((pcall(nest)))]]
    for _, result in ipairs { command.plain_script(source), command.script(source) } do
      assert.same({ 0, "false\n" }, { result.code, result.stdout })
    end
  end)
end)
