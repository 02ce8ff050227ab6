--- Sends a request's body from a Stream or a function. That takes a task of its own, since the
--- response may begin, or even end, before the body does.
local import = ...
local failure = import "native.failure"
local lull = import "lull"

---@class lull.http.Upload
---@field transfer any
---@field task lull.Task
---@field source lull.Stream|function
---@field raised any what the function raised, if that ended the transfer
---@field is_finished boolean? the source has ended well
---@field has_ended boolean? the task has
---@field is_detached boolean? the caller has its response, so the task closes the transfer
local Upload = {}
Upload.__index = Upload

---@param source lull.Stream
---@param sink lull.Stream
---@return true?, string?, string?
local function copy(source, sink)
  while true do
    local data, message, code = source:read()
    if not data then return code == "EOF" or nil, message, code end
    if not sink:write(data) then return true end -- the transfer knows why
  end
end

--- Only a source that has ended well ends the body. All else aborts the connection.
---@param self lull.http.Upload
---@param name string
local function produce(self, name)
  local transfer, source = self.transfer, self.source
  local sink <close> = transfer:writer(name)
  local returned, result, message, code
  if getmetatable(source) == "lull.Stream" then
    returned, result, message, code = failure.catch(copy, source, sink)
  else
    returned, result, message, code = failure.catch(source, sink)
  end
  if not returned then
    local reason = "the request's body failed: " .. failure.describe(result):match "[^\n]*"
    if transfer:abort(reason, "ECONNABORTED") then self.raised = result end
  elseif not result and message ~= nil then
    local reason = "the request's body failed: " .. tostring(message)
    transfer:abort(reason, type(code) == "string" and code ~= "" and code or "ECONNABORTED")
  else
    sink:close()
    transfer:finish()
    self.is_finished = true
  end
end

---@param self lull.http.Upload
---@param name string
local function run(self, name)
  local source = self.source
  local _ <close> = lull.defer(function()
    if not self.is_finished then
      self.transfer:abort("the request's body was cancelled", "ECONNABORTED")
    end
    self.has_ended = true
    if not self.is_detached then return end
    self.transfer:close()
    if getmetatable(source) == "lull.Stream" then source:close() end
  end)
  lull.group(function(group)
    group:spawn({ name = "end of " .. name }, function()
      self.transfer:ending()
      group:cancel()
    end)
    produce(self, name)
    group:cancel()
  end)
end

--- Starts sending on a transfer that has its connection.
---@param transfer any
---@param source lull.Stream|function
---@param name string
---@return lull.http.Upload
function Upload.start(transfer, source, name)
  local self = setmetatable({ transfer = transfer, source = source }, Upload)
  self.task = lull.spawn({ name = "body for " .. name, daemon = true }, run, self, name)
  return self
end

--- Lets the body go on after the call has returned. Gives whether there is any left to send: the
--- transfer and the source are then this task's to close.
---@return boolean
function Upload:detach()
  self.is_detached = not self.has_ended
  return self.is_detached
end

--- Raises what the function raised, if anything.
function Upload:raise()
  if self.raised then failure.raise(self.raised) end
end

--- Waits until the source has been left.
function Upload:__close()
  if self.is_detached or self.has_ended then return end
  self.task:cancel()
  lull.shield(lull.try, self.task.await, self.task)
end

return Upload
