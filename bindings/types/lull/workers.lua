---@meta

---@class lull
---@field cores integer How many processors this program may use.
local lull = {}

---@class lull.PoolOptions
---@field size? integer The most jobs that run at once. Without it, as many as in the default pool.

--- Workers, which start on demand. Jobs beyond the pool's size queue, and start in order.
---@class lull.Pool
local Pool = {}

--- Runs `fn` in another OS thread with a Lua state of its own, and waits for it. The arguments and
--- the upvalues of `fn` are copied there, and its results or error are copied back. Cancelling
--- returns at once and stops the job. The default pool has `min(32, lull.cores + 4)` threads.
---@param fn function The job.
---@param ... any Its arguments.
---@return any ... The results of `fn`.
function lull.to_thread(fn, ...) end

--- As `lull.to_thread`, in a worker process. If that dies, this job alone fails, with `"worker"`.
--- Cancelling kills the process. The default pool has `lull.cores` processes.
---@param fn function The job.
---@param ... any Its arguments.
---@return any ... The results of `fn`.
function lull.to_process(fn, ...) end

--- Makes a pool of threads, apart from the one that `lull.to_thread` uses.
---@param options? lull.PoolOptions
---@return lull.Pool pool Works with `<close>`.
function lull.thread_pool(options) end

--- Makes a pool of processes, apart from the one that `lull.to_process` uses.
---@param options? lull.PoolOptions
---@return lull.Pool pool Works with `<close>`.
function lull.process_pool(options) end

--- As `lull.to_thread` or `lull.to_process`, on a worker of this pool. Raises `"closed"` if the
--- pool is closed.
---@param fn function The job.
---@param ... any Its arguments.
---@return any ... The results of `fn`.
function Pool:run(fn, ...) end

--- Refuses further jobs. Those that are running or queued still finish, and the workers then end.
--- Does not wait for them, and is harmless on a closed pool.
function Pool:close() end
