-- The annotations in bindings/types, the real API and docs/reference.md must agree.
local annotations = require "scripts.annotations"
local command = require "spec.support.command"
local lull = require "lull"

local api = annotations.read "bindings/types"

-- A test's task cannot start a simulated run.
local host = lull.run({ simulate = true }, require("lull.sim").host, "sample", function() end)

-- How to get one object of each class that has methods. Each is closed afterwards if it can be.
local samples = {
  ["lull.Completions"] = lull.as_completed,
  ["lull.Event"] = lull.event,
  ["lull.Future"] = lull.future,
  ["lull.Lock"] = lull.lock,
  ["lull.Pool"] = lull.thread_pool,
  ["lull.Queue"] = lull.queue,
  ["lull.Task"] = lull.current,
  ["lull.TaskLocal"] = lull.task_local,
  ["lull.ConnectionPool"] = function()
    return lull.connection_pool { open = print }
  end,
  ["lull.Database"] = function()
    return require("lull.sqlite").open ":memory:"
  end,
  ["lull.FileWatcher"] = function()
    return require("lull.fs").watch "docs"
  end,
  ["lull.Generator"] = function()
    return lull.generator(print)
  end,
  ["lull.Group"] = function()
    return lull.group(assert)
  end,
  ["lull.Guard"] = function()
    return lull.lock():acquire()
  end,
  ["lull.http.Response"] = function()
    local http = require "lull.http"
    return lull.group(function(group)
      local listener <close> = assert(require("lull.net").listen("127.0.0.1", 0))
      group:spawn(http.serve, listener, function()
        return 204
      end)
      return http.get("http://127.0.0.1:" .. listener.port)
    end)
  end,
  ["lull.Listener"] = function()
    return require("lull.net").listen("127.0.0.1", 0)
  end,
  ["lull.Process"] = function()
    return require("lull.process").spawn { "true" }
  end,
  ["lull.RateLimit"] = function()
    return lull.rate_limit(1)
  end,
  ["lull.RedisQueue"] = function()
    local server <close> = require("spec.support.redis").start()
    return require("lull.redis").queue("redis://127.0.0.1:" .. server.port, "jobs")
  end,
  ["lull.Semaphore"] = function()
    return lull.semaphore(1)
  end,
  ["lull.SignalWatcher"] = function()
    return require("lull.signal").open "SIGUSR2"
  end,
  ["lull.sim.Host"] = function()
    return host
  end,
  ["lull.Stream"] = function()
    local process = require("lull.process").spawn({ "true" }, { stdout = "pipe" })
    process:wait()
    return process.stdout
  end,
  ["lull.TempDir"] = function()
    return require("lull.fs").temp_dir()
  end,
  ["lull.Udp"] = function()
    return require("lull.net").udp("127.0.0.1", 0)
  end,
  ["lull.WebSocket"] = function()
    local socket, _, _ <close> = require("spec.support.websockets").pair "server"
    return socket
  end,
}

local function function_names(functions)
  local names = {}
  for name, value in pairs(functions) do
    if type(value) == "function" and not name:find "^__" then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

local function annotated_names(section)
  local functions = {}
  while section do
    for _, annotation in ipairs(section.functions) do
      functions[annotation.name] = print
    end
    section = api[section.parent]
  end
  return function_names(functions)
end

local function sections_by_module()
  local sections = {}
  for _, section in ipairs(api) do
    if section.module then sections[section.module] = section end
  end
  return sections
end

describe("the annotations", function()
  local modules = sections_by_module()

  for name in pairs(package.preload) do
    if name:find "^lull%f[.\0]" and name ~= "lull.busted" then
      it("name exactly the functions of " .. name, function()
        assert.same(function_names(require(name)), annotated_names(modules[name]))
      end)
    end
  end

  for name, make in pairs(samples) do
    it("name exactly the methods of " .. name, function()
      local object = assert(make())
      local metatable = debug.getmetatable(object)
      local _ <close> = metatable.__close and object
      assert.same(
        function_names(metatable.methods or metatable.__index),
        annotated_names(api[name])
      )
    end)
  end

  it("have no module or class with methods that goes unchecked", function()
    for _, section in ipairs(api) do
      if section.module then
        assert.is_function(package.preload[section.module], "no module " .. section.module)
      elseif #section.functions > 0 then
        assert.is_function(samples[section.name], "add a sample of " .. section.name)
      end
    end
  end)

  it("describe every function and give each parameter a type", function()
    local lacking = {}
    for _, section in ipairs(api) do
      for _, annotation in ipairs(section.functions) do
        if annotation.text == "" or #annotation.params ~= #annotation.arguments then
          lacking[#lacking + 1] = section.name .. "." .. annotation.name
        end
      end
    end
    assert.same({}, lacking)
  end)

  it("declare no class twice, but for the tables that several files add to", function()
    local classes =
      command.shell [[grep -rhoP '^---@class \K[\w.]+' bindings/types | sort | uniq -d]]
    assert.equal("lull\nlull.http\n", classes.stdout)
  end)

  it("are what docs/reference.md was generated from", function()
    local result = command.run { "lua5.4", "scripts/reference.lua", "/dev/stdout" }
    assert.equal(0, result.code, result.stderr)
    local is_current = result.stdout == command.read_file "docs/reference.md"
    assert.is_true(is_current, "it is out of date: run lua5.4 scripts/reference.lua")
  end)
end)
