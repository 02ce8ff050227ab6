--- lull.luasocket: replaces the calls of LuaSocket and LuaSec that block. Their own tables are
--- changed in place, so code that has required them already is served too, and the rest is stock.
local import = ...
local native = import "native.drivers"

--- The part of lull that changes each module.
local ADAPTERS = {
  ["socket.core"] = "luasocket.core",
  ["socket.unix"] = "luasocket.unix",
  ["ssl"] = "luasocket.ssl",
}

--- Lets the other searchers find the module, so that one which is not installed is missed as usual.
---@param name string
---@return function? loader, any data
local function search(name)
  if not ADAPTERS[name] then return nil end
  for _, searcher in ipairs(package.searchers) do
    local loader, data
    if searcher ~= search then
      loader, data = searcher(name)
    end
    if type(loader) == "function" then
      return function(...)
        local module = loader(...)
        import(ADAPTERS[name]).adapt(module)
        return module
      end,
        data
    end
  end
end

-- A worker has no tasks, and is there to block.
if native.is_worker() then return {} end

table.insert(package.searchers, 1, search)
for name, adapter in pairs(ADAPTERS) do
  if package.loaded[name] then import(adapter).adapt(package.loaded[name]) end
end

return {}
