---@meta lull.signal

--- Signals as something to wait for.
---@class lull.signal
local signal = {}

--- A queue of signals. It works with `<close>`.
---@class lull.SignalWatcher
local SignalWatcher = {}

--- Queues the named signals, in place of their usual action, until the watcher is closed or
--- collected. Each open watcher gets every signal that it names. A signal that cannot be caught,
--- one that reports a fault, and SIGURG, which lull uses, are misuse.
---@param name string A signal's name, such as `"SIGTERM"` or `"TERM"`.
---@param ... string More names.
---@return lull.SignalWatcher? watcher
---@return string? message
---@return string? code `"EMFILE"` if descriptors have run out.
function signal.open(name, ...) end

--- Opens a watcher, waits for one signal, and closes it. Signals that come before or after the call
--- have their usual action, so a loop should use `open`.
---@param name string A signal's name, such as `"SIGTERM"` or `"TERM"`.
---@param ... string More names.
---@return string? name The signal's full name, such as `"SIGTERM"`.
---@return string? message
---@return string? code
function signal.wait(name, ...) end

--- Takes the oldest signal from the queue, and waits if there is none. A cancelled wait takes
--- nothing.
---@return string? name The signal's full name, such as `"SIGTERM"`.
---@return string? message
---@return string? code `"EBADF"` once the watcher is closed.
function SignalWatcher:wait() end

--- Drops the queued signals, wakes the waiters with a failure, and gives each signal its former
--- action unless another watcher has it. Harmless on a closed watcher.
---@return true
function SignalWatcher:close() end

return signal
