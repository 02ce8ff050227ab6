---@meta lull.cosocket

--- Requiring this defines the part of the global `ngx` that lua-resty drivers use. It has no
--- functions of its own: see [drivers.md](drivers.md).
local cosocket = {}

return cosocket
