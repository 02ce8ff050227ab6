---@meta

---@class lull
local lull = {}

---@class lull.ConnectionPoolOptions
---@field open fun(): any, string?, string? Makes a connection. It fails by raising, or by giving `nil, message`.
---@field close? fun(connection: any) Closes one. Cancellation does not reach it, and it has 5 s. The default calls `connection:close()`.
---@field size? integer The most connections that are open at once. The default is 10.
---@field idle? number Seconds after which an unused connection is closed. The default is 60.

--- Makes a pool, which opens connections as they are needed.
---@param options lull.ConnectionPoolOptions
---@return lull.ConnectionPool pool
function lull.connection_pool(options) end

--- Connections that many tasks share, one task at a time each.
---@class lull.ConnectionPool
local ConnectionPool = {}

--- Waits for a connection, first come first served, and calls `fn(connection, ...)`. If `fn` raises
--- or is cancelled, its connection is closed and never reused. Raises `"closed"` once the pool is.
---@param fn fun(connection: any, ...: any): ...
---@param ... any Arguments for `fn`.
---@return any ... The results of `fn`, or the `nil, message, code` of `open`.
function ConnectionPool:use(fn, ...) end

--- Closes the unused connections now, and the others when their functions end. Calls of `use` that
--- are waiting raise `"closed"`. Harmless on a closed pool.
---@return true
function ConnectionPool:close() end
