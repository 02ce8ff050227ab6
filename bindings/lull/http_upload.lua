--- Sends a request's body from a Stream or a function. That takes a task of its own, since the
--- response may begin, or even end, before the body does.
local import = ...
local failure = import "native.failure"
local http_body = import "http_body"
local lull = import "lull"

---@class lull.http.Upload
---@field transfer any
---@field task lull.Task
---@field source lull.Stream|function
---@field raised any what the function raised, until the caller is given it
---@field is_left boolean? the caller waits only for the task to end
---@field is_finished boolean? the source has ended well
---@field has_ended boolean? the task has
---@field is_detached boolean? the caller has its response, so the task closes the transfer
local Upload = {}
Upload.__index = Upload

---@param caught any
local function report(caught)
  failure.report(caught, "it came from a request's body, after the request had ended")
end

--- Only a source that has ended well ends the body. All else aborts the connection.
---@param self lull.http.Upload
---@param name string
local function produce(self, name)
  local transfer, source = self.transfer, self.source
  local sink <close> = transfer:writer(name)
  local returned, result, message, code
  if getmetatable(source) == "lull.Stream" then
    returned, result, message, code = failure.catch(http_body.copy, source, sink)
  else
    returned, result, message, code = failure.catch(source, sink)
  end
  if not returned then
    local reason = "the request's body failed: " .. failure.describe(result):match "[^\n]*"
    if transfer:abort(reason, "ECONNABORTED") and not self.is_left then
      self.raised = result
    elseif not lull.shield(http_body.passes_on_failure, result, sink) then
      report(result)
    end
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
  local raised = self.raised
  self.raised = nil
  if raised then failure.raise(raised) end
end

--- Waits until the source has been left.
function Upload:__close()
  if self.raised then report(self.raised) end
  if self.is_detached or self.has_ended then return end
  self.is_left = true
  self.task:cancel()
  lull.shield(lull.try, self.task.await, self.task)
end

return Upload
