--- Replaces `require` by one across which a task can wait.
local import = ...
local core = import "native.core"
local lull = import "lull"

local package, current = package, lull.current
if not (package and require) then return true end
local loaded = package.loaded

-- Like Lua's own, it goes on working when a script replaces or removes the globals.
local concat, ipairs, setmetatable, type = table.concat, ipairs, setmetatable, type

---@class lull.private.Loading
---@field name string
---@field task lull.Task
---@field finished lull.Event

--- The modules that a task is in the middle of loading, by name.
---@type table<string, lull.private.Loading>
local loading = {}

local Loading = {}

---@param self lull.private.Loading
function Loading.__close(self)
  loading[self.name] = nil
  self.finished:set()
end

---@param name string
---@return function loader
---@return any data
local function find_loader(name)
  local searchers = package.searchers
  if type(searchers) ~= "table" then core.misuse "'package.searchers' must be a table" end
  local complaints = { ("module '%s' not found:"):format(name) }
  for _, searcher in ipairs(searchers) do
    local loader, data = core.call(searcher, name)
    if type(loader) == "function" then return loader, data end
    if type(loader) == "string" then complaints[#complaints + 1] = loader end
  end
  return core.misuse(concat(complaints, "\n\t"))
end

--- Waits while another task loads the module. If that one fails, this one tries for itself.
---@param name string
---@param task lull.Task
---@return lull.private.Loading? claim
local function claim(name, task)
  while loading[name] and not loaded[name] do
    if loading[name].task == task then return nil end -- a cycle, which is as bad as in plain Lua
    loading[name].finished:wait()
  end
  if loaded[name] then return nil end
  loading[name] = setmetatable({ name = name, task = task, finished = lull.event() }, Loading)
  return loading[name]
end

---@param name string
---@return any module
---@return any? data
local function require(name)
  if type(name) == "number" then name = name .. "" end
  if type(name) ~= "string" then import("check").argument("require", 1, name, "string") end
  if loaded[name] then return loaded[name] end
  local task = current()
  local _ <close> = task and claim(name, task)
  if loaded[name] then return loaded[name] end
  local loader, data = find_loader(name)
  local module = core.call(loader, name, data)
  if module ~= nil then loaded[name] = module end
  if loaded[name] == nil then loaded[name] = true end
  return loaded[name], data
end

_G.require = require
return true
