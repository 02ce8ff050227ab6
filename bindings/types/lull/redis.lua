---@meta lull.redis

--- A [queue that many processes and machines share](redis.md), on Redis or Valkey.
local redis = {}

---@class lull.RedisQueueOptions
---@field maxsize? integer `put` waits while this many items are unfinished. The default, 0, is no limit.
---@field lease? number An item whose process has been silent for this many seconds goes to another. Default 30.
---@field attempts? integer After this many deliveries, an item moves to the stream `NAME:failed`. Default 5.
---@field tls? lull.TlsOptions For a `rediss://` URL.

--- Opens the queue `name`, and makes it if need be. A server that refuses the connection is tried
--- for 3 seconds. Once it is open, the queue reconnects by itself.
---@param url string `redis://[[user]:password@]host[:port][/database]`, or `rediss://` for TLS.
---@param name string The key of its stream.
---@param options? lull.RedisQueueOptions
---@return lull.RedisQueue? queue
---@return string? message
---@return string? code Such as `"ECONNREFUSED"`; `"EINVAL"` for a bad URL, `"EACCES"` for a refused
--- login, and `"EREDIS"` for another error from Redis.
function redis.queue(url, name, options) end

--- One process's use of a queue on Redis. Each item is delivered at least once.
---@class lull.RedisQueue
local RedisQueue = {}

--- Adds an item, and waits until Redis has it. Raises `"closed"` once the queue is closed.
---@param item any Anything that `json.encode` takes, but nil.
---@return true
function RedisQueue:put(item) end

--- Takes an item, waiting while there is none. Raises `"closed"` once the queue is closed and
--- drained. If this task ends before its `task_done`, the item is delivered again.
---@return any item
function RedisQueue:get() end

--- An iterator that takes items, and ends when the queue is closed and drained.
---@return fun(): any next_item
function RedisQueue:items() end

--- Acknowledges the oldest item that this task took. One call too many is misuse.
function RedisQueue:task_done() end

--- Waits until every item, whoever put it, has been acknowledged or has failed.
---@return true
function RedisQueue:join() end

--- Refuses further items, from every process. What is in the queue can still be taken.
---@return true
function RedisQueue:close() end

--- Ends this process's use of the queue, and gives back the items that it has not finished.
--- `<close>` does the same. Harmless on a disconnected queue.
---@return true
function RedisQueue:disconnect() end

return redis
