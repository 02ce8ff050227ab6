---@meta

---@class lull
local lull = {}

---@class lull.RetryOptions
---@field attempts? number The most calls of `fn`. Default 3; `math.huge` is no limit.
---@field delay? number The first pause, which then doubles. Default 0.1. Up to a quarter of each pause is left out at random.
---@field max_delay? number The longest pause. The default is 1,000 times `delay`.
---@field when? fun(err: any, code: any): any Whether a failure is worth another attempt. It gets the message and code that `fn` returned, or the error that it raised and that error's field `code`.

--- Calls `fn`, and after a pause calls it again if it raises an error or gives `nil, message`. The
--- last failure is raised or returned just as it came. A cancellation is never retried.
---@param fn function
---@param ... any Arguments for `fn`.
---@return any ...
---@overload fun(options: lull.RetryOptions, fn: function, ...: any): ...
function lull.retry(fn, ...) end

--- An iterator that waits for the end of each period, counted from this call, and gives the number
--- of that period. It does not drift, and it skips the ticks that passed while its caller was busy.
---@param seconds number The period, above 0.
---@return fun(): integer next_tick
function lull.every(seconds) end

--- A new token bucket, which starts full.
---@param per_second number How many tokens come each second, above 0.
---@param burst? integer How many the bucket holds. Default 1.
---@return lull.RateLimit limit
function lull.rate_limit(per_second, burst) end

--- An iterator over lists of the source's items. A list is given when it is full, when its first
--- item is `seconds` old, or when the source ends; it is never empty. If the source fails, the items
--- before the failure are given first. With a Queue, `task_done` is yours to call.
---@param source lull.Source
---@param size integer The most items in a list.
---@param seconds? number By default a list waits until it is full.
---@return lull.Batches batches
function lull.batches(source, size, seconds) end

--- As `timeout`, but the deadline is an answer and not an error. Any error of `fn` is raised, also
--- that of a timeout inside it.
---@param seconds number? 0 or less runs `fn` to its first wait. nil is no limit.
---@param fn function
---@param ... any Arguments for `fn`.
---@return boolean in_time False if `fn` was cancelled at this deadline.
---@return any ... The results of `fn`.
function lull.within(seconds, fn, ...) end

--- Seconds since 1970, with a fraction. In virtual time it moves with `lull.now`. In real time it
--- follows the system's clock, which may be set back, so measure durations with `lull.now`.
---@return number seconds
function lull.time() end

--- Lets work start no faster than a given rate.
---@class lull.RateLimit
local RateLimit = {}

--- Waits for a token, and takes it. Tasks are served in arrival order, and one that is cancelled
--- takes none.
function RateLimit:acquire() end

--- As `acquire`, but never waits.
---@return boolean taken False if there is no token, or if other tasks are waiting for one.
function RateLimit:try_acquire() end

--- Each call waits for the next list, and gives nil after the last. A cancelled call keeps its items
--- for the next. A `for` loop directly over `lull.batches(...)` has no next call, so it is given them
--- as a last list, and its next wait raises the cancellation.
---
--- Such a loop closes the iterator when it ends, and so does `<close>`. That closes a generator, and
--- stops the task which, with `seconds`, reads a function or generator at most one item ahead.
---@class lull.Batches
---@overload fun(): any[]?
