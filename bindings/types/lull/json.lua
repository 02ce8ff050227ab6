---@meta lull.json

--- JSON (RFC 8259) that keeps 64-bit integers, and tells `[]` from `{}`.
---@class lull.json
---@field null lightuserdata JSON's `null`. Unlike `nil`, it can be stored in a table.
local json = {}

--- Reads a JSON text, which may begin with a byte order mark. For one that is not valid, the message
--- gives the line and column, and the code is `"EINVAL"`.
---@param text string
---@return any value
---@return string? message
---@return string? code
function json.decode(text) end

---@class lull.JsonOptions
---@field indent? integer|string Puts each member on a line of its own, indented by this many spaces, or by this string of spaces and tabs.
---@field sort? boolean Writes each object's keys in the order of their bytes.

--- Writes a value as JSON. What JSON cannot hold raises an error with the path to it: a cycle, NaN,
--- infinity, a sparse array, text that is not UTF-8, a function or a userdata.
---@param value any
---@param options? lull.JsonOptions
---@return string text
function json.encode(value, options) end

--- Marks a table as an array, so that it is written as `[]` when it is empty.
---@param list? table The default is a new table.
---@return table list
function json.array(list) end

return json
