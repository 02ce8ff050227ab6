---@meta lull

--- Tasks, time, combinators, queues and locks. A call that waits suspends its task, and raises
--- `"cancelled"` in a scope that has been cancelled. Times are seconds.
---@class lull
---@field version string The version of lull, such as "0.1.0".
local lull = {}

--- The runtime's own errors. They work with `tostring` and `..`.
---@class lull.Condition
---@field kind lull.Kind
---@field message string

---@alias lull.Kind "cancelled"|"timeout"|"closed"|"deadlock"|"worker"|"sqlite"|"strict"

---@class lull.RunOptions
---@field virtual_time? boolean When nothing is ready, the clock jumps to the next deadline.
---@field simulate? boolean Virtual time and a network in memory. Any report but a stall fails the run.
---@field seed? integer Shuffles tasks that are ready together, and seeds `math.random`.
---@field choices? string With `seed`: replays a run that exploring has found. Use the text it printed.
---@field slow? number A step longer than this is reported as blocking. Default 0.1; 0 is off.
---@field strict? boolean If anything is [reported](reports.md), the run ends by raising `"strict"`.
---@field trace? string A file to write a Chrome trace to.
---@field profile? string A file to write a profile to, as folded stacks.
---@field timeline? boolean Prints a chart of the tasks on stderr at the end.

---@class lull.SpawnOptions
---@field name? string For reports. The default is where the function was defined.
---@field daemon? boolean The task is cancelled once only daemons remain.

--- Runs `fn` as a task, waits for every task spawned under it, and returns `fn`'s results or raises
--- its error. An error in `fn` cancels those tasks, and a failure that nobody awaited is raised at
--- the end. Outside a task this starts a loop. Inside one it uses the running loop, and takes no
--- options.
---@param fn function
---@param ... any Arguments for `fn`.
---@return any ...
---@overload fun(options: lull.RunOptions, fn: function, ...: any): ...
function lull.run(fn, ...) end

--- Cancels every task, and exits the process once their cleanup has run. It raises the
--- cancellation in its caller.
---@param code? integer|boolean From 0 to 255, or as for `os.exit`. Default 0.
function lull.exit(code) end

--- Waits. 0 or less gives the other tasks one turn, and `math.huge` waits until cancelled.
---@param seconds number
function lull.sleep(seconds) end

--- Monotonic seconds since the loop started.
---@return number seconds
function lull.now() end

--- Holds the whole thread, and so every task. For workers and demonstrations.
---@param seconds number
function lull.blocking_sleep(seconds) end

--- Starts a task on a later turn. It belongs to the enclosing `run`, not to the caller's scopes. If
--- it fails while nobody awaits it, the error is printed at once and kept for `await`.
---@param fn function
---@param ... any Arguments for `fn`.
---@return lull.Task task
---@overload fun(options: lull.SpawnOptions, fn: function, ...: any): lull.Task
function lull.spawn(fn, ...) end

--- The running task, or nil outside any.
---@return lull.Task? task
function lull.current() end

--- Calls `fn(group, ...)` in this task, waits for the group's children, and returns `fn`'s results.
--- A failure in `fn` or in a child cancels the rest, waits for them, and is raised.
---@param fn fun(group: lull.Group, ...: any): ...
---@param ... any Further arguments for `fn`.
---@return any ...
function lull.group(fn, ...) end

--- Calls `fn` in this task. At the deadline `fn` is cancelled and, once it has unwound, `"timeout"`
--- is raised. If `fn` returns all the same, its results stand.
---@param seconds number? 0 or less runs `fn` to its first wait. nil is no limit.
---@param fn function
---@param ... any Arguments for `fn`.
---@return any ...
function lull.timeout(seconds, fn, ...) end

--- Calls `fn` out of reach of outer cancellation. Timeouts inside it work.
---@param fn function
---@param ... any Arguments for `fn`.
---@return any ...
function lull.shield(fn, ...) end

--- For `local _ <close> = lull.defer(fn)`: calls `fn`, shielded, when the block is left.
---@param fn fun()
---@return lull.Deferred deferred
---@nodiscard
function lull.defer(fn) end

--- `pcall`, except that the cancellation of a scope around it passes through.
---@param fn function
---@param ... any Arguments for `fn`.
---@return boolean ok
---@return any ... The results, or the error.
function lull.try(fn, ...) end

--- The kind of one of the runtime's own errors, or nil for any other value.
---@param err any
---@return lull.Kind? kind
function lull.kind(err) end

--- An iterator whose `fn` runs in its caller's task, may wait, and gives values with
--- `coroutine.yield`. `break` does not close it, so declare it `<close>`.
---@param fn function
---@param ... any Arguments for `fn`.
---@return lull.Generator generator
function lull.generator(fn, ...) end

--- A function that is running, or has run, beside the others.
---@class lull.Task
local Task = {}

--- Waits for the task, and returns its results or raises its error; `"cancelled"` if it was
--- cancelled. Cancelling the waiter leaves the task running.
---@return any ...
function Task:await() end

--- Cancels the task, and does not wait. A task that has not started never runs.
function Task:cancel() end

--- Whether the task has ended, in any way.
---@return boolean done
function Task:done() end

--- How the task stands. A cancelled task that returns all the same is `"done"`.
---@return "pending"|"done"|"failed"|"cancelled" status
function Task:status() end

--- The name it was given, or where its function was defined.
---@return string name
function Task:name() end

--- The processor time that the task has used, without that of its children. Waiting and blocking
--- use none. Where tasks switch thousands of times a second, it is estimated from samples.
---@return number seconds
function Task:cpu_time() end

--- The stack at which the task waits, or at which it failed.
---@return string traceback
function Task:traceback() end

--- Calls its function when it is closed: `local _ <close> = lull.defer(fn)`.
---@class lull.Deferred

--- The tasks of one call of `lull.group`.
---@class lull.Group
local Group = {}

--- Starts a child, which inherits the group's scopes. Raises `"closed"` once the group has ended.
---@param fn function
---@param ... any Arguments for `fn`.
---@return lull.Task task
---@overload fun(self: lull.Group, options: lull.SpawnOptions, fn: function, ...: any): lull.Task
function Group:spawn(fn, ...) end

--- Cancels the body and the children. `lull.group` then returns quietly.
function Group:cancel() end

--- Each call gives the next values that the function yields, and nil after the last.
---@class lull.Generator
---@overload fun(): ...
local Generator = {}

--- Unwinds an unfinished function, whose cleanup may wait. `<close>` does the same.
function Generator:close() end

return lull
