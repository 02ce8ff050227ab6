---@meta lull.luasocket

--- Requiring this makes LuaSocket and LuaSec wait through lull inside a task. It has no functions of
--- its own: see [drivers.md](drivers.md).
local luasocket = {}

return luasocket
