---@meta

---@class lull
local lull = {}

--- A function, which is run as a new task, or a Task. A combinator owns its jobs: when it fails or is
--- cancelled it cancels them, and it returns only when all have ended.
---@alias lull.Job function|lull.Task

--- A list, an iterator function, a generator (closed at the end) or a Queue (`task_done` is called
--- after each item). For a Redis queue, it is called only once the function has returned.
---@alias lull.Source any[]|function|lull.Generator|lull.Completions|lull.Queue|lull.RedisQueue

---@class lull.Settled
---@field ok boolean
---@field value any The job's first result, if `ok`.
---@field error any The job's error, if not.

---@class lull.EachOptions
---@field limit? number The most tasks at work at once. Default 16.

--- The first result of each job, in argument order; or, given one list of jobs, a list with `n`. The
--- first failure cancels the others and is raised.
---@param ... lull.Job|lull.Job[]
---@return any ...
function lull.gather(...) end

--- How each job ended, as a list with `n`. A failure cancels nothing.
---@param ... lull.Job|lull.Job[]
---@return lull.Settled[]|{n: integer} outcomes
function lull.gather_settled(...) end

--- The index and results of the first job to end, or its error. The others are cancelled and their
--- results dropped: for queues, use `select`.
---@param ... lull.Job|lull.Job[] At least one.
---@return integer index
---@return any ...
function lull.race(...) end

--- An iterator over the jobs as they end. Declare it `<close>`, or the jobs that are left go on as
--- spawned tasks.
---@param ... lull.Job|lull.Job[]
---@return lull.Completions completions
function lull.as_completed(...) end

--- Calls `fn(item)` for each item, in a pool of tasks. The source is read at most one item ahead, and
--- a Queue not at all. A failure stops all at once and is raised.
---@param source lull.Source
---@param fn fun(item: any)
---@param options? lull.EachOptions
function lull.each(source, fn, options) end

--- As `each`, and returns the first result for each item, in source order, as a list with `n`.
---@param source lull.Source
---@param fn fun(item: any): any
---@param options? lull.EachOptions
---@return any[]|{n: integer} results
function lull.map(source, fn, options) end

--- Each call waits for the next job to end, and gives its index and first result or raises its error.
---@class lull.Completions
---@overload fun(): integer?, any
local Completions = {}

--- Cancels the jobs that are left, and waits for them. `<close>` does the same.
function Completions:close() end
