--- Signals as something to wait for.
local import = ...
local native = import "native.signal"

local signal = { open = native.open }

---@param ... string
---@return string? name
---@return string? message
---@return string? code
function signal.wait(...)
  local watcher <close>, message, code = native.open_for_wait(...)
  if not watcher then return nil, message, code end
  return watcher:wait()
end

return signal
