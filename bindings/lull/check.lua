--- Checks of arguments for the modules written in Lua. Each error is raised at the user's line.
local import = ...
local core = import "native.core"

local check = {}

--- Raises `bad argument #position to 'name' (...)`.
---@param name string
---@param position integer
---@param format string
---@param ... any
function check.refuse(name, position, format, ...)
  core.misuse(("bad argument #%d to '%s' (%s)"):format(position, name, format:format(...)))
end

--- Whether `value` is of one of the types in `expected`, such as "string or table". "integer" is
--- a type, and "function" covers whatever can be called.
---@param value any
---@param expected string
---@return boolean
local function matches(value, expected)
  if type(value) == expected then return true end
  for word in expected:gmatch "%a+" do
    if word == type(value) then return true end
    if word == "integer" and type(value) == "number" and math.tointeger(value) then return true end
    if word == "function" and core.is_callable(value) then return true end
  end
  return false
end

---@param name string
---@param position integer
---@param value any
---@param expected string
function check.argument(name, position, value, expected)
  if matches(value, expected) then return end
  check.refuse(name, position, "%s expected, got %s", expected, type(value))
end

--- Checks a table of options, which may be nil, against the type of each known key.
---@param name string
---@param position integer
---@param options table?
---@param known table<string, string>
---@return table
function check.options(name, position, options, known)
  if options == nil then return {} end
  check.argument(name, position, options, "table")
  for key, value in pairs(options) do
    local expected = known[key]
    if not expected then check.refuse(name, position, "unknown option '%s'", key) end
    if not matches(value, expected) then
      check.refuse(name, position, "option '%s': %s expected, got %s", key, expected, type(value))
    end
  end
  return options
end

return check
