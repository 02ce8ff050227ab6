--- What the client and the server share in sending a body that is a Stream or a function.
local import = ...
local failure = import "native.failure"

local http_body = {}

--- Fails only if `source` does. Whoever made `out` knows why a write has failed.
---@param source lull.Stream
---@param out lull.Stream
---@return true? copied, string? message, string? code
function http_body.copy(source, out)
  repeat
    local data, message, code = source:read()
    if code == "EOF" then return true end
    if not data then return nil, message, code end
  until not out:write(data)
  return true
end

--- Whether the error of a function merely passes on the failure of a write to `out`, as `assert`
--- does when the peer has left. That is no fault of the function.
---@param caught any from `failure.catch`
---@param out lull.Stream
---@return boolean
function http_body.passes_on_failure(caught, out)
  local _, why, code = out:write ""
  return why ~= nil and code ~= "EBADF" and failure.describe(caught):find(why, 1, true) ~= nil
end

return http_body
