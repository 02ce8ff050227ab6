--- lull.connection_pool: a bounded set of connections, each used by one task at a time.
local import = ...
local check = import "check"
local core = import "native.core"
local failure = import "native.failure"
local lull = import "lull"

local OPTIONS = { open = "function", close = "function", size = "number", idle = "number" }

local DEFAULT_SIZE = 10
local DEFAULT_IDLE = 60
--- How long the option `close` may take. Cancellation does not reach it, so it needs a bound.
local CLOSE_LIMIT = 5

--- Whoever opens, uses or closes a connection holds a permit meanwhile, so there are never more
--- than `size`. The permits are the items of a queue, which serves its waiters in order and fails
--- them when it is closed.
---@class lull.private.ConnectionPool
---@field open_one function
---@field close_one function?
---@field idle number
---@field permits lull.Queue
---@field size number
---@field issued integer Permits are made only as they are needed.
---@field leases integer Of tasks that hold a permit or wait for one.
---@field unused {connection: any, since: number}[] The one that was used last is last.
---@field reaper lull.Task?
---@field is_closed boolean

local Pool = { __name = "lull.ConnectionPool", __index = {} }

---@param name string
---@param self any
local function check_self(name, self)
  if getmetatable(self) ~= Pool then check.refuse_self(name, self, Pool.__name) end
end

---@param pool lull.private.ConnectionPool
---@param connection any
local function call_close(pool, connection)
  if not pool.close_one then
    connection:close()
  elseif lull.current() then
    lull.shield(lull.timeout, CLOSE_LIMIT, pool.close_one, connection)
  else
    pool.close_one(connection)
  end
end

--- An error from closing is reported, so that it never replaces the one that is unwinding.
---@param pool lull.private.ConnectionPool
---@param connection any
local function discard(pool, connection)
  local closed, problem = failure.catch(call_close, pool, connection)
  if not closed then failure.report(problem, "it came from closing a connection of a pool") end
end

---@param pool lull.private.ConnectionPool
local function discard_unused(pool)
  while pool.unused[1] do
    discard(pool, table.remove(pool.unused).connection)
  end
end

--- A permit and, once there is one, the connection that goes with it. Closing it gives both back.
---@class lull.private.Lease
---@field pool lull.private.ConnectionPool
---@field has_permit boolean?
---@field connection any
---@field is_sound boolean? Whether the connection may be used again.
local Lease = {}

---@param pool lull.private.ConnectionPool
---@return lull.private.Lease
local function new_lease(pool)
  local lease = setmetatable({ pool = pool }, Lease)
  pool.leases = pool.leases + 1
  if pool.issued < math.min(pool.leases, pool.size) and not pool.is_closed then
    pool.issued = pool.issued + 1
    pool.permits:try_put(true)
  end
  return lease
end

--- Waits for a permit. False if the pool is closed.
---@param lease lull.private.Lease
---@return boolean
local function await_permit(lease)
  local next_permit = lease.pool.permits:items()
  lease.has_permit = next_permit()
  return not lease.pool.is_closed
end

--- Closes the connections that stay unused too long, and all of them at the end of the run.
---@param pool lull.private.ConnectionPool
local function reap(pool)
  local _ <close> = lull.defer(function()
    discard_unused(pool)
  end)
  while pool.unused[1] do
    local oldest = pool.unused[1]
    lull.sleep(oldest.since + pool.idle - lull.now())
    if pool.unused[1] == oldest then
      local lease <close> = new_lease(pool)
      if await_permit(lease) and pool.unused[1] == oldest then
        lease.connection = table.remove(pool.unused, 1).connection
      end
    end
  end
end

---@param pool lull.private.ConnectionPool
---@param connection any
local function keep(pool, connection)
  table.insert(pool.unused, { connection = connection, since = lull.now() })
  if pool.idle == math.huge or pool.reaper and not pool.reaper:done() then return end
  pool.reaper = lull.spawn({ daemon = true, name = "idle connections of a pool" }, reap, pool)
end

--- Passes a lease's permit on, even if closing its connection is cancelled.
local Release = {
  __close = function(release)
    local pool = release.lease.pool
    pool.leases = pool.leases - 1
    if release.lease.has_permit and not pool.is_closed then pool.permits:try_put(true) end
  end,
}

function Lease:__close()
  local pool = self.pool
  local _ <close> = setmetatable({ lease = self }, Release)
  if self.is_sound and not pool.is_closed and pool.idle > 0 then
    keep(pool, self.connection)
  elseif self.connection then
    discard(pool, self.connection)
  end
end

--- The connection that was used last, unless it is too old. The clock starts anew in each run.
---@param pool lull.private.ConnectionPool
---@return any
local function take_unused(pool)
  while pool.unused[1] do
    local entry = table.remove(pool.unused)
    local age = lull.now() - entry.since
    if pool.idle == math.huge or age >= 0 and age < pool.idle then return entry.connection end
    discard(pool, entry.connection)
  end
end

--- A function that caught its cancellation may have stopped in the middle of an exchange.
---@param lease lull.private.Lease
---@return ...
local function after_use(lease, ...)
  lease.is_sound = not failure.is_cancelled()
  return ...
end

function Pool.__index:use(fn, ...)
  check_self("use", self)
  check.argument("use", 1, fn, "function")
  core.check_can_wait "use"
  local lease <close> = new_lease(self)
  if not await_permit(lease) then failure.raise_closed "the pool is closed" end
  lease.connection = take_unused(self)
  if not lease.connection then
    local connection, message, code = self.open_one()
    if not connection then return nil, message or "the pool's 'open' gave no connection", code end
    lease.connection = connection
  end
  return after_use(lease, fn(lease.connection, ...))
end

function Pool.__index:close()
  check_self("close", self)
  self.is_closed = true
  self.permits:close()
  discard_unused(self)
  if self.reaper then self.reaper:cancel() end
  return true
end

Pool.__close = Pool.__index.close

---@param options lull.ConnectionPoolOptions
---@return lull.ConnectionPool
local function connection_pool(options)
  check.argument("connection_pool", 1, options, "table")
  check.options("connection_pool", 1, options, OPTIONS)
  local size, idle = options.size or DEFAULT_SIZE, options.idle or DEFAULT_IDLE
  if not options.open then check.refuse("connection_pool", 1, "option 'open' is missing") end
  if size ~= math.huge and not (math.tointeger(size) and size >= 1) then
    check.refuse("connection_pool", 1, "option 'size' must be a whole number, at least 1")
  end
  if idle < 0 or idle ~= idle then
    check.refuse("connection_pool", 1, "option 'idle' must be 0 or more seconds")
  end
  return setmetatable({
    open_one = options.open,
    close_one = options.close,
    idle = idle,
    permits = lull.queue { name = "connection pool" },
    size = size,
    issued = 0,
    leases = 0,
    unused = {},
    is_closed = false,
  }, Pool)
end

return { connection_pool = connection_pool }
