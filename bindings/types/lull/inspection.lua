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
--- at the first run that fails. It then raises a string with the seed, the error and the call that
--- replays it. The runs share one Lua state, so `fn` should make all that it changes. Calling this
--- inside a task is misuse.
---@param count integer How many seeds to try: at least 1.
---@param fn fun() The main task of each run.
function lull.explore(count, fn) end
