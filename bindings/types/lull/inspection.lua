---@meta

---@class lull
local lull = {}

--- The tasks that have not ended, the caller among them. Each comes before the tasks of its groups,
--- and the tasks of one group are in the order they were spawned. Outside a loop there are none.
---@return lull.Task[] tasks A new list.
function lull.tasks() end

--- The tree of live tasks as text: what each waits for, where and for how long, who holds each
--- lock, a cycle of waits if there is one, and the failed tasks that nobody has awaited. Many alike
--- tasks are counted on one line. SIGUSR1 prints the same on stderr. The text is for people to
--- read, and its form may change.
---@return string text
function lull.dump() end

--- Runs `fn` under the seeds 1 to `count`, each time in a new loop on the virtual clock, and stops
--- at the first run that fails. It [shrinks](testing.md#shrinking) that run, and raises a string
--- with the seed, the error, the story and the call that replays it. The runs share one Lua state,
--- so `fn` should make all that it changes. Calling this inside a task is misuse.
---@param count integer How many seeds to try: at least 1.
---@param fn fun() The main task of each run.
---@param options? {strict: boolean?, simulate: boolean?} As for `lull.run`.
function lull.explore(count, fn, options) end

---@class lull.Report
---@field kind "failure"|"stall"|"stuck"|"deadlock"|"warning"
---@field text string What stderr would have had, without the last new line.
---@field task? lull.Task The task that it is about.
---@field error? any Of a failure: the error value.
---@field file? string
---@field line? integer
---@field seconds? number How long the stall lasted, or the task has waited.

--- Gives each report to `fn` in place of stderr, in order, from a task of its own. `fn` may wait, and
--- sees the task-local values of the code that the report is about. If it raises, or cannot run
--- because the loop is stuck or ending, the report goes to stderr. See [reports](reports.md).
---@param fn? fun(report: lull.Report) nil restores stderr.
---@return fun(report: lull.Report)? previous
function lull.on_report(fn) end

--- A new variable, of which each task has its own value. A task starts with the values of the task
--- that spawned it.
---@param default? any Its value outside any `with`.
---@return lull.TaskLocal variable
function lull.task_local(default) end

---@class lull.TaskLocal
local TaskLocal = {}

--- The value that the innermost `with` gave it, or the default.
---@return any value
function TaskLocal:get() end

--- Calls `fn(...)` with the variable set to `value`, and returns its results. As with
--- `lull.timeout`, `coroutine.yield` cannot leave the call.
---@param value any
---@param fn function
---@param ... any
---@return any ...
function TaskLocal:with(value, fn, ...) end
