---@meta

---@class lull
local lull = {}

--- How late due work has run over the last 60 s, in seconds. All are 0 if nothing was due.
---@class lull.Lag
---@field last number The latest sample.
---@field max number The worst.
---@field p50 number The median, at most a sixteenth too high.
---@field p99 number The 99th percentile, at most a sixteenth too high.

--- The state of the thread pools.
---@class lull.ThreadStats
---@field size integer How many jobs they may run at once.
---@field busy integer Jobs that are running.
---@field queued integer Jobs that wait for a thread.

--- Figures of the running loop.
---@class lull.Stats
---@field tasks integer Tasks that have not ended.
---@field switches integer Steps that tasks have begun since the loop started.
---@field timers integer Sleeps and timeouts that are set.
---@field blocked integer Steps that drew the blocking report, repeats included.
---@field lag lull.Lag How late due work runs.
---@field threads lull.ThreadStats The thread pools.

--- The figures of the running loop, for a health check or a test. Outside a loop, all but `threads`
--- are zero.
---@return lull.Stats stats A new table.
function lull.stats() end
