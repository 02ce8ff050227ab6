--- The keep-alive pools of cosockets. A pool lasts while it has a connection, idle or in use.
local import = ...
local lull = import "lull"
local native = import "native.drivers"

local DEFAULT_SIZE = 30

--- A connection, with what stays with it from one user to the next.
---@class lull.private.PooledConnection
---@field raw lull.private.RawSocket
---@field pool lull.private.KeepAlivePool
---@field reuses integer
---@field expiry? number While it is idle.

---@class lull.private.KeepAlivePool
---@field key string
---@field size? integer The most idle connections. With a backlog, the most connections.
---@field backlog? integer The most connects that wait.
---@field count integer Of connections that are opening, in use or idle.
---@field idle lull.private.PooledConnection[] The oldest first.
---@field waiters {event: lull.Event, has_place: boolean?, connection: table?}[] The oldest first.
---@field sweeper? lull.Task
---@field next_sweep? number
---@field sooner? lull.Event Wakes the sweeper.
local Pool = {}
Pool.__index = Pool

---@type table<string, lull.private.KeepAlivePool>
local pools = {}

--- Gives a connection's place to the first who waits, or else gives it up.
function Pool:release_place()
  local waiter = table.remove(self.waiters, 1)
  if waiter then
    waiter.has_place = true
    return waiter.event:set()
  end
  self.count = self.count - 1
  if self.count > 0 then return end
  pools[self.key] = nil
  if self.sooner then self.sooner:set() end
end

--- Input on an idle connection is its end, or something that nobody asked for.
---@param connection lull.private.PooledConnection
---@return boolean
local function is_usable(connection)
  local handle = connection.raw.handle
  if not handle or connection.expiry <= lull.time() then return false end
  native.is_ready(handle, "read")
  return select(2, native.fill(handle)) == "EAGAIN"
end

--- Closes the idle connections that expire by `time`, and gives the next expiry.
---@param time number
---@return number
function Pool:close_expired(time)
  local all, next_expiry = self.idle, math.huge
  self.idle = {}
  for _, connection in ipairs(all) do
    if connection.expiry <= time then
      connection.raw:close()
    else
      self.idle[#self.idle + 1] = connection
      next_expiry = math.min(next_expiry, connection.expiry)
    end
  end
  return next_expiry
end

--- The body of a daemon. The idle connections end with it, and so with the run that made them.
function Pool:sweep()
  local _ <close> = lull.defer(function()
    self:close_expired(math.huge)
  end)
  while self.count > 0 do
    self.sooner = lull.event { name = "keep-alive pool" }
    self.next_sweep = self:close_expired(lull.time())
    lull.select(self.sooner, math.max(self.next_sweep - lull.time(), 0.001))
  end
end

---@param connection lull.private.PooledConnection
---@param seconds number How long it may stay idle.
---@param size? integer Counts only if the pool has none yet.
function Pool:keep(connection, seconds, size)
  self.size = self.size or size or DEFAULT_SIZE
  connection.expiry = lull.time() + seconds
  local waiter = table.remove(self.waiters, 1)
  if waiter then
    waiter.connection = connection
    return waiter.event:set()
  end
  table.insert(self.idle, connection)
  if #self.idle > self.size then table.remove(self.idle, 1).raw:close() end
  if not lull.current() then return end
  if not self.sweeper or self.sweeper:done() then
    self.sweeper = lull.spawn({ name = "keep-alive pool", daemon = true }, self.sweep, self)
  elseif self.sooner and connection.expiry < self.next_sweep then
    self.sooner:set()
  end
end

--- Waits for a connection or for a place. What is handed to a cancelled task goes on to the next.
---@param seconds number
---@return lull.private.PooledConnection? connection, string? message
function Pool:await_turn(seconds)
  if #self.waiters >= self.backlog then return nil, "too many waiting connect operations" end
  local waiter = { event = lull.event { name = "keep-alive pool" } }
  table.insert(self.waiters, waiter)
  local function leave(_, err)
    for index, other in ipairs(self.waiters) do
      if other == waiter then return table.remove(self.waiters, index) end
    end
    if err == nil then return end
    local connection = waiter.connection
    if connection then return self:keep(connection, connection.expiry - lull.time()) end
    self:release_place()
  end
  local _ <close> = setmetatable({}, { __close = leave })
  lull.select(waiter.event, seconds)
  if not (waiter.connection or waiter.has_place) then return nil, "timeout" end
  return waiter.connection
end

--- Gives an idle connection; or else nothing, and a place for a new one, which the caller must
--- release when that is closed.
---@param seconds number How long it may wait for a place.
---@return lull.private.PooledConnection? connection, string? message
function Pool:acquire(seconds)
  self.count = self.count + 1 -- first, so that the pool outlasts its last idle connection
  if self.sweeper and self.sweeper:done() then
    self.sweeper = nil
    self:close_expired(math.huge)
  end
  while self.idle[1] do
    local connection = table.remove(self.idle)
    if is_usable(connection) then
      self.count = self.count - 1
      return connection
    end
    connection.raw:close()
  end
  if not self.backlog or self.count <= self.size then return nil end
  self.count = self.count - 1
  return self:await_turn(seconds)
end

--- The pool of that name. The limits count only if it is new.
---@param key string
---@param size? integer
---@param backlog? integer
---@return lull.private.KeepAlivePool
return function(key, size, backlog)
  key = native.origin() .. " " .. key
  if not pools[key] then
    local pool = { key = key, count = 0, idle = {}, waiters = {}, backlog = backlog }
    pool.size = size or backlog and DEFAULT_SIZE
    pools[key] = setmetatable(pool, Pool)
  end
  return pools[key]
end
