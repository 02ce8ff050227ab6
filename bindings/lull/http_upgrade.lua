--- How a handler takes over its connection. It returns `101, upgrade.new(fn), headers`; the server
--- then sends that head, calls `fn(stream)`, and closes the stream. Only lull's own modules can
--- make such a body.

local upgrade = {}

local Upgrade = { __name = "lull.http.Upgrade" }

---@param fn fun(stream: lull.Stream)
---@return table body
function upgrade.new(fn)
  return setmetatable({ fn }, Upgrade)
end

--- The function that `body` was made of, or nil if it is any other value.
---@param body any
---@return fun(stream: lull.Stream)?
function upgrade.taker(body)
  return getmetatable(body) == Upgrade and body[1] or nil
end

return upgrade
