---@meta lull.fs

--- Files, folders and the standard streams. A call that fails gives `nil, message, code`.
---@class lull.fs
---@field stdin lull.Stream The standard input: a terminal, a pipe or a file.
---@field stdout lull.Stream The standard output. Closing it leaves `print` working.
---@field stderr lull.Stream The standard error.
local fs = {}

--- Reads a whole file.
---@param path string
---@return string? content
---@return string? message
---@return string? code
function fs.read(path) end

--- Creates a file, or replaces it atomically: whatever happens, the file holds either the old bytes
--- or the new. It keeps its permissions and extended attributes, and a symbolic link is followed
--- and stays a link. A FIFO, a device, `/dev/stdout` or a bind-mounted file is written to in place.
---@param path string
---@param data string
---@return true? written
---@return string? message
---@return string? code
function fs.write(path, data) end

--- Adds to the end of a file in one piece, and creates the file if there is none. If there is no
--- room for all of `data`, none of it stays.
---@param path string
---@param data string
---@return true? written
---@return string? message
---@return string? code
function fs.append(path, data) end

--- Opens a file as a stream.
---@param path string
---@param mode? string As for `io.open`; `"wx"` refuses a file that exists. The default is `"r"`.
---@return lull.Stream? file
---@return string? message
---@return string? code
function fs.open(path, mode) end

---@class lull.FileStatus
---@field type "file"|"directory"|"link"|"fifo"|"socket"|"device"
---@field size integer In bytes.
---@field mode integer The permission bits, such as `tonumber("644", 8)`.
---@field uid integer The owner.
---@field gid integer The group.
---@field atime number When it was last read, in seconds since 1970.
---@field mtime number When its content last changed.
---@field ctime number When its content or status last changed.

--- Describes a file.
---@param path string
---@param options? {follow?: boolean} With `follow = false`, a symbolic link itself is described.
---@return lull.FileStatus? status
---@return string? message
---@return string? code
function fs.stat(path, options) end

--- The names in a folder, without `.` and `..`, sorted by their bytes.
---@param path string
---@return string[]? names
---@return string? message
---@return string? code
function fs.list(path) end

--- An iterator over all that is below a folder: each entry's path, and its type as in `fs.stat`. A
--- folder comes before its entries, and no link is followed. The iterator raises an error for a
--- folder below that it cannot read.
---@param folder string
---@return (fun(): string?, string?)? entries
---@return string? message
---@return string? code
function fs.walk(folder) end

--- Starts to watch a file, or the entries of a folder. It must exist.
---@param path string
---@return lull.FileWatcher? watcher
---@return string? message
---@return string? code
function fs.watch(path) end

--- Makes an empty folder that only this user can enter, in `$TMPDIR` or `/tmp`.
---@return lull.TempDir? folder
---@return string? message
---@return string? code
function fs.temp_dir() end

--- Makes a folder.
---@param path string
---@param options? {parents?: boolean} With `parents`, also those above it; and it may exist.
---@return true? made
---@return string? message
---@return string? code
function fs.mkdir(path, options) end

--- Removes a file, a symbolic link or an empty folder.
---@param path string
---@param options? {recursive?: boolean} With `recursive`, a folder and all in it. No link is followed.
---@return true? removed
---@return string? message
---@return string? code
function fs.remove(path, options) end

--- Renames a file or folder, replacing a file that has the new name.
---@param from string
---@param to string
---@return true? renamed
---@return string? message
---@return string? code `"EXDEV"` from one file system to another.
function fs.rename(from, to) end

--- Keeps the changes since `fs.watch` until they are asked for. It works with `<close>`.
---@class lull.FileWatcher
local FileWatcher = {}

--- Waits for the next change.
---@return string? path
---@return string event `"changed"`, `"removed"` or `"overflow"`; or the message of a failure.
---@return string? code `"ENOENT"` once the folder has gone.
function FileWatcher:wait() end

--- Stops watching. A task that is in `wait` fails with `"EBADF"`.
---@return true
function FileWatcher:close() end

--- A temporary folder, which `<close>` removes.
---@class lull.TempDir
---@field path string
local TempDir = {}

--- Removes the folder and all in it, even in a cancelled scope. Harmless the second time.
---@return true? removed
---@return string? message
---@return string? code
function TempDir:close() end

return fs
