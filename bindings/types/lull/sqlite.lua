---@meta lull.sqlite

--- SQLite, with a thread for each connection. An SQL error raises a condition of the kind
--- `"sqlite"`, whose `code` is the name of SQLite's result code, such as `"SQLITE_CONSTRAINT"`, and
--- whose `extended_code` says more, such as `"SQLITE_CONSTRAINT_UNIQUE"`.
local sqlite = {}

--- What can be bound to a parameter. `nil` is NULL, and booleans are 1 and 0. A string is text if
--- it is UTF-8 without a NUL, and otherwise a blob.
---@alias lull.SqlValue nil|boolean|number|string|lull.SqlString

--- A string that is bound as the type that was asked for, whatever it holds.
---@class lull.SqlString

---@class lull.DatabaseOptions
---@field busy_timeout? number Seconds to wait for another connection's lock. The default is 5.

--- Opens a database, and creates it if there is none.
---@param path string A file, or `":memory:"`.
---@param options? lull.DatabaseOptions
---@return lull.Database? database
---@return string? message
---@return string? code
function sqlite.open(path, options) end

--- Has a string bound as TEXT.
---@param text string
---@return lull.SqlString value
function sqlite.text(text) end

--- Has a string bound as a BLOB.
---@param bytes string
---@return lull.SqlString value
function sqlite.blob(bytes) end

--- A connection that any number of tasks may share. It runs their statements one at a time, in the
--- order they came. Cancelling a statement interrupts it.
---@class lull.Database
local Database = {}

--- Runs a statement. Without values, `sql` may hold several, which run until one fails.
---@param sql string
---@param ... lull.SqlValue|table One for each parameter, or one table for those like `:name`.
---@return integer changes The rows inserted, updated or deleted.
function Database:execute(sql, ...) end

--- Runs one statement and gives its rows, keyed by column. A NULL is absent from its row.
---@param sql string
---@param ... lull.SqlValue|table One for each parameter, or one table for those like `:name`.
---@return table<string, any>[] rows
function Database:query(sql, ...) end

--- As `query`, but each row is a list of its values, in which a NULL is a hole.
---@param sql string
---@param ... lull.SqlValue|table One for each parameter, or one table for those like `:name`.
---@return any[][] rows
---@return string[] columns Their names.
function Database:query_lists(sql, ...) end

--- Calls `fn(database)` in a transaction, which is committed if `fn` returns, and rolled back if it
--- raises or is cancelled. The transaction belongs to this task and the groups and combinators
--- under `fn`; other tasks' statements wait until it ends. Inside another, it is a savepoint.
---@param fn fun(database: lull.Database): ...
---@return any ... The results of `fn`.
function Database:transaction(fn) end

--- Interrupts the statements that are under way or waiting, which raise `"closed"`, rolls back an
--- open transaction, and waits until the file is closed. Harmless on a closed database.
---@return true
function Database:close() end

return sqlite
