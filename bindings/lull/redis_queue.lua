--- The methods of a Redis queue. Each enters a call in the ledger, and waits for its outcome.
local import = ...
local check = import "check"
local core = import "native.core"
local failure = import "native.failure"
local json = import "json"
local lull = import "lull"

local LARGEST_ITEM = 64 * 1024 * 1024
--- Seconds for which a cancelled put or close that has been sent still waits to learn its fate.
local DOUBT_LIMIT = 1

local Queue = { __name = "lull.RedisQueue", __index = {} }
local methods = Queue.__index

---@type table<lull.RedisQueue, lull.private.RedisClient>
local clients = setmetatable({}, { __mode = "k" })

---@param name string
---@param self any
---@return lull.private.RedisClient
local function client_of(name, self)
  if not clients[self] then check.refuse_self(name, self, Queue.__name) end
  return clients[self]
end

local function raise_disconnected()
  failure.raise_closed "the queue is disconnected"
end

--- Enters a call and waits. If the wait is cancelled, it gives the cancellation too, and the caller
--- decides by the outcome whether to raise that.
---@param client lull.private.RedisClient
---@param kind string
---@param call table
---@return lull.private.RedisCall call, any cancellation
local function perform(client, kind, call)
  if failure.is_cancelled() then lull.sleep(0) end
  if client.is_disconnected then raise_disconnected() end
  client:wake()
  local event = client.ledger:add(kind, call).event
  local waited, cancellation = pcall(event.wait, event)
  if waited then return call end
  if call.sent_in then
    call.is_cancelled = true
    lull.shield(lull.select, event, DOUBT_LIMIT)
  end
  call.outcome = call.outcome or "cancelled"
  return call, cancellation
end

--- Returns true if the call took effect, and else raises why not.
---@param call lull.private.RedisCall
---@param cancellation any
---@return true
local function conclude(call, cancellation)
  if call.outcome ~= "done" and cancellation then error(cancellation, 0) end
  if call.outcome == "closed" then failure.raise_closed "the queue is closed" end
  if call.outcome == "disconnected" then raise_disconnected() end
  return true
end

--- Gives nil once the queue is closed and drained.
---@param name string
---@param client lull.private.RedisClient
---@return any item
local function take(name, client)
  core.check_can_wait(name)
  local call, cancellation = perform(client, "get", { task = lull.current() })
  if cancellation then
    if call.entry then client.ledger:release(call.task, "unused") end
    if not client.is_disconnected then client:wake() end
    error(cancellation, 0)
  end
  if call.outcome == "disconnected" then raise_disconnected() end
  return call.entry and call.entry.item
end

---@param client lull.private.RedisClient
local function acknowledge(client)
  if client.is_disconnected then raise_disconnected() end
  if not client.ledger:release(lull.current(), "done") then
    core.misuse "'task_done' called more times than this task took items"
  end
  client:wake()
end

function methods:put(item)
  local client = client_of("put", self)
  if item == nil then check.refuse("put", 1, "an item cannot be nil") end
  local text = json.encode(item)
  if #text > LARGEST_ITEM then
    check.refuse("put", 1, "an item can be 64 MiB of JSON at most, got %d bytes", #text)
  end
  core.check_can_wait "put"
  return conclude(perform(client, "put", { text = text }))
end

function methods:get()
  local item = take("get", client_of("get", self))
  if item == nil then failure.raise_closed "the queue is closed" end
  return item
end

function methods:items()
  local client = client_of("items", self)
  return function()
    return take("items", client)
  end
end

--- The acknowledgement stands whatever ends the wait for it, so like a Queue's, this raises no
--- cancellation, and works where no wait is possible.
function methods:task_done()
  local client = client_of("task_done", self)
  acknowledge(client)
  if client.outage or failure.is_cancelled() then return end
  local call = client.ledger:add("flush", {})
  pcall(call.event.wait, call.event)
  call.outcome = "done"
end

function methods:join()
  local client = client_of("join", self)
  core.check_can_wait "join"
  return conclude(perform(client, "join", {}))
end

function methods:close()
  local client = client_of("close", self)
  core.check_can_wait "close"
  return conclude(perform(client, "close", {}))
end

function methods:disconnect()
  local client = client_of("disconnect", self)
  client:disconnect()
  if pcall(core.check_can_wait, "disconnect") then lull.shield(client.ended.wait, client.ended) end
  return true
end

Queue.__close = methods.disconnect

--- As it is a table, `#` would otherwise give 0 for any queue.
function Queue.__len()
  core.misuse "a Redis queue has no length; in Redis, XLEN gives the number of unfinished items"
end

function Queue:__tostring()
  return Queue.__name .. ": " .. client_of("tostring", self).ledger.label
end

local queues = {}

---@param client lull.private.RedisClient
---@return lull.RedisQueue
function queues.new(client)
  local queue = setmetatable({}, Queue)
  clients[queue] = client
  return queue
end

--- For `lull.each`: a `task_done` that does not wait, as it goes to Redis with the next `get`.
---@param queue lull.RedisQueue
function queues.acknowledge(queue)
  acknowledge(clients[queue])
end

return queues
