--- Checks of arguments for the modules written in Lua. Each error is raised at the user's line.
local import = ...
local core = import "native.core"

local check = {}

local REFUSAL = "bad argument #%d to '%s' (%s)%s"

--- Raises `bad argument #position to 'name' (...)`. Where a function was expected, it adds a hint.
---@param name string
---@param position integer
---@param format string
---@param ... any
function check.refuse(name, position, format, ...)
  local cause = string.format(format, ...)
  local hint = string.find(cause, "^function[%a ]* expected") and core.call_hint(name) or ""
  core.misuse(string.format(REFUSAL, position, name, cause, hint))
end

--- The name of a value's type, as Lua's own errors give it. For one of lull's objects,
--- `getmetatable` gives the name itself.
---@param value any
---@return string
function check.type_name(value)
  local name = getmetatable(value)
  if type(name) == "table" then name = rawget(name, "__name") end
  return type(name) == "string" and name or type(value)
end

--- Raises the error of the method `name`, whose `self` is not of the type `expected`.
---@param name string
---@param self any
---@param expected string
function check.refuse_self(name, self, expected)
  local message = "calling '%s' on bad self (%s expected, got %s); call it with a colon"
  core.misuse(string.format(message, name, expected, check.type_name(self)))
end

--- Whether `value` is of one of the types in `expected`, such as "string or table". "integer" is
--- a type, and "function" covers whatever can be called.
---@param value any
---@param expected string
---@return boolean
local function matches(value, expected)
  if type(value) == expected then return true end
  for word in string.gmatch(expected, "%a+") do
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
  check.refuse(name, position, "%s expected, got %s", expected, check.type_name(value))
end

--- Returns the length of a list: its `n`, if it has one.
---@param name string
---@param position integer
---@param list table
---@return integer
function check.list(name, position, list)
  local length = list.n or #list
  if math.type(length) == nil or length < 0 or length % 1 ~= 0 then
    check.refuse(name, position, "list expected, got a table whose 'n' is not a length")
  end
  if length == 0 and not list.n and not getmetatable(list) and next(list) ~= nil then
    check.refuse(name, position, "list expected, got a table with other keys")
  end
  return length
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
      local found = check.type_name(value)
      check.refuse(name, position, "option '%s': %s expected, got %s", key, expected, found)
    end
  end
  return options
end

return check
