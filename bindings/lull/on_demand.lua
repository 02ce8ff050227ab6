--- The parts of the table `lull` whose code is loaded on first use, so that a program which does
--- not use them starts no slower.
local import = ...
local core = import "native.core"

---@param module string
---@param name string
---@return function
local function load_on_call(module, name)
  return function(...)
    return core.call(import(module)[name], ...)
  end
end

local Missing = {}

---@param key any
function Missing.__index(_, key)
  import("hints").refuse_call(key, 2)
end

setmetatable(import "lull", Missing)

---@param methods table
---@param key any
function core.methods_metatable.__index(methods, key)
  import("hints").refuse_method(methods, key, 2)
end

return {
  each = load_on_call("each", "each"),
  map = load_on_call("each", "map"),
  explore = load_on_call("explore", "explore"),
  retry = load_on_call("retry", "retry"),
  every = load_on_call("pacing", "every"),
  rate_limit = load_on_call("pacing", "rate_limit"),
  connection_pool = load_on_call("connection_pool", "connection_pool"),
  batches = load_on_call("batches", "batches"),
}
