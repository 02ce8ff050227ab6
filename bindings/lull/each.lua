--- each and map: a pool of tasks, grown on demand, that works through a source of items.
local import = ...
local check = import "check"
local core = import "native.core"
local lull = import "lull"

local DEFAULT_LIMIT = 16
--- How many workers may wait on a Redis queue, which sends one request for all of them.
local REDIS_WAITERS = 128

---@class lull.private.Pool
---@field fn function
---@field limit number
---@field results table? where map keeps them
---@field group lull.Group
---@field take fun(): integer?, any gives the position and the value of the next item
---@field after_item any closed after each item
---@field acknowledge function? called for an item once `fn` has returned
---@field most_idle integer? while fewer workers are idle, an item adds one; by default 1
---@field size integer workers
---@field idle integer workers that have no item
---@field read integer items
---@field cancelled lull.Task? the first worker to be cancelled

local add_worker

--- A URL may hold a password or a token, which no report should show.
---@param position integer
---@param item any
---@return string
local function describe_item(position, item)
  local text, kind = "at item " .. position, type(item)
  if kind == "number" or kind == "boolean" then return text .. ": " .. tostring(item) end
  if kind ~= "string" or string.find(item, "://", 1, true) and string.find(item, "[@?#]") then
    return text
  end
  return string.format('%s: "%s"', text, string.sub(item, 1, 400))
end

local Worker = {}

--- A worker that `fn` cancels stops the pool, or its item would be dropped unseen.
function Worker:__close(err)
  if self.position then core.annotate(describe_item(self.position, self.item)) end
  if lull.kind(err) ~= "cancelled" then return end
  self.pool.cancelled = self.pool.cancelled or lull.current()
  self.pool.group:cancel()
end

---@param pool lull.private.Pool
local function work(pool)
  local worker <close> = setmetatable({ pool = pool, position = false, item = false }, Worker)
  for position, item in pool.take do
    local _ <close> = pool.after_item
    pool.idle = pool.idle - 1
    if pool.idle < (pool.most_idle or 1) and pool.size < pool.limit then add_worker(pool) end
    worker.position, worker.item = position, item
    local result = pool.fn(item)
    worker.position, worker.item = false, false
    if pool.acknowledge then pool.acknowledge() end
    if pool.results then pool.results[position] = result end
    pool.idle = pool.idle + 1
  end
end

---@param pool lull.private.Pool
function add_worker(pool)
  pool.size, pool.idle = pool.size + 1, pool.idle + 1
  pool.group:spawn({ name = core.definition(pool.fn) }, work, pool)
end

--- The workers take from the user's queue themselves, so no item is ever between the two. Only one
--- waits on it at a time, or they could resume in another order than their items came in.
---@param pool lull.private.Pool
---@param queue lull.Queue
local function drain(pool, queue)
  local turn, next_item = lull.semaphore(1), queue:items()
  function pool.take()
    local _ <close> = turn:acquire()
    local item = next_item()
    if item == nil then return nil end
    pool.read = pool.read + 1
    return pool.read, item
  end
  pool.after_item = setmetatable({}, {
    __close = function()
      queue:task_done()
    end,
  })
  add_worker(pool)
end

--- An item whose `fn` fails or is cancelled is not acknowledged, so it is delivered again.
---@param pool lull.private.Pool
---@param queue lull.RedisQueue
local function drain_redis(pool, queue)
  local next_item, acknowledge = queue:items(), import("redis_queue").acknowledge
  function pool.take()
    local item = next_item()
    if item == nil then return nil end
    pool.read = pool.read + 1
    return pool.read, item
  end
  function pool.acknowledge()
    acknowledge(queue)
  end
  pool.most_idle = REDIS_WAITERS
  add_worker(pool)
end

--- Any other source is read in the caller's task, and not again until a worker has the item.
---@param pool lull.private.Pool
---@param next_item fun(): boolean, any
local function feed(pool, next_item)
  local positions, offered = lull.queue(), nil
  local next_position, taken = positions:items(), lull.event { name = "a worker is free" }
  function pool.take()
    local position = next_position()
    if position then taken:set() end
    return position, offered
  end
  add_worker(pool)
  while true do
    local found, item = next_item()
    if not found then break end
    pool.read, offered = pool.read + 1, item
    taken:clear()
    positions:try_put(pool.read)
    taken:wait()
  end
  positions:close()
end

---@param source any
---@return fun(): boolean, any
local function reader(source)
  if core.is_callable(source) then
    return function()
      local item = source()
      return item ~= nil, item
    end
  end
  local index = 0
  return function()
    index = index + 1
    return index <= (source.n or #source), source[index]
  end
end

---@param group lull.Group
---@param pool lull.private.Pool
---@param source any
local function start(group, pool, source)
  pool.group = group
  if getmetatable(source) == "lull.Queue" then return drain(pool, source) end
  if check.type_name(source) == "lull.RedisQueue" then return drain_redis(pool, source) end
  feed(pool, reader(source))
end

--- `each(ipairs(list), fn)` passes on only the iterator, which is of no use without its table.
---@param name string
---@param source any
local function check_source(name, source)
  if type(source) ~= "table" and not core.is_callable(source) then
    local found = check.type_name(source)
    check.refuse(name, 1, "list, function, generator or Queue expected, got %s", found)
  end
  if not core.is_callable(source) then
    check.list(name, 1, source)
  elseif source == next or source == ipairs {} then
    check.refuse(name, 1, "pass the list itself, without pairs or ipairs")
  end
end

---@param name string
---@param source any
---@param fn function
---@param options table?
---@param results table?
---@return integer count
local function run(name, source, fn, options, results)
  local kind = getmetatable(source)
  local is_queue = kind == "lull.Queue" or check.type_name(source) == "lull.RedisQueue"
  if not is_queue then check_source(name, source) end
  check.argument(name, 2, fn, "function")
  local limit = check.options(name, 3, options, { limit = "number" }).limit or DEFAULT_LIMIT
  if not (limit == math.huge or math.tointeger(limit) and limit >= 1) then
    check.refuse(name, 3, "option 'limit': a positive integer expected, got %s", limit)
  end
  core.check_can_wait(name)
  local _ <close> = (kind == "lull.Generator" or check.type_name(source) == "lull.Batches")
    and source
  local pool = { fn = fn, limit = limit, results = results, size = 0, idle = 0, read = 0 }
  lull.group(start, pool, source)
  if pool.cancelled then pool.cancelled:await() end
  return pool.read
end

local each = {}

---@param source lull.Source
---@param fn fun(item: any)
---@param options? lull.EachOptions
function each.each(source, fn, options)
  run("each", source, fn, options)
end

---@param source lull.Source
---@param fn fun(item: any): any
---@param options? lull.EachOptions
---@return any[]
function each.map(source, fn, options)
  local results = {}
  results.n = run("map", source, fn, options, results)
  return results
end

return each
