---@meta lull.process

--- Child processes. There is no shell: each word of `argv` reaches the program as it is.
local process = {}

---@class lull.ExitStatus
---@field code integer The exit code, or 128 + n after signal n.
---@field signal? integer The number of the signal that ended the child, if one did.

---@class lull.RunResult: lull.ExitStatus
---@field stdout string
---@field stderr string

---@class lull.RunProcessOptions
---@field stdin? string The child's input. By default it has none.
---@field cwd? string The folder in which the child starts.
---@field env? table<string, string|number|false> Changes to the environment; `false` unsets.
---@field check? boolean An exit code other than 0 gives `nil, message, "EXIT"`.

--- Runs a program to its end and collects its output. An exit code other than 0 is no failure,
--- unless `check` is set. Cancelling stops the child as `close` does, and waits until it has gone.
---@param argv (string|number)[] The program, which is looked for in `PATH`, and its arguments.
---@param options? lull.RunProcessOptions
---@return lull.RunResult? result
---@return string? message
---@return string? code
function process.run(argv, options) end

---@class lull.SpawnProcessOptions
---@field stdin? "inherit"|"pipe"|"null" The default is `"inherit"`.
---@field stdout? "inherit"|"pipe"|"null" The default is `"inherit"`.
---@field stderr? "inherit"|"pipe"|"null"|"stdout" The default is `"inherit"`.
---@field cwd? string The folder in which the child starts.
---@field env? table<string, string|number|false> Changes to the environment; `false` unsets.

--- Starts a program.
---@param argv (string|number)[] The program, which is looked for in `PATH`, and its arguments.
---@param options? lull.SpawnProcessOptions
---@return lull.Process? process
---@return string? message
---@return string? code
function process.spawn(argv, options) end

--- A child process. One that is still running when the program ends is stopped.
---@class lull.Process
---@field pid integer
---@field stdin lull.Stream Present if it was set to `"pipe"`.
---@field stdout lull.Stream Present if it was set to `"pipe"`.
---@field stderr lull.Stream Present if it was set to `"pipe"`.
local Process = {}

--- Waits until the child has ended. Any number of tasks may, any number of times. Cancelling the
--- wait leaves the child running.
---@return lull.ExitStatus? status
---@return string? message
---@return string? code `"EBADF"` if the process was closed during the wait.
function Process:wait() end

--- Sends a signal to the child alone, and does not wait.
---@param signal? string|integer Such as `"SIGINT"`, `"INT"` or 2. The default is `"SIGTERM"`.
---@return true? sent
---@return string? message
---@return string? code `"ESRCH"` if the child has ended.
function Process:kill(signal) end

--- Closes the pipes, sends SIGTERM to the child's process group and SIGKILL to what is left of it
--- after a second, and waits until all of it has gone. In a cancelled scope, or from `<close>` on an
--- error, that happens in the background. Harmless on a closed process.
---@return true
function Process:close() end

return process
