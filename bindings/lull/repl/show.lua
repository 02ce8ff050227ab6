--- Values as the REPL prints them. Tables look like constructors, with their keys in order.
local import = ...
local scope = import "repl.scope"

local MOST_DEPTH = 6
local MOST_ENTRIES = 100 -- of one table
local MOST_IN_ALL = 1000

local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }

---@class repl.Walk
---@field columns integer
---@field open table<table, boolean> The tables around the present one.
---@field budget integer How many more entries may be shown.

---@param text string
---@return string
local function quote(text)
  local special = utf8.len(text) and '[\0-\31\127"\\]' or '[\0-\31\127-\255"\\]'
  return '"'
    .. text:gsub(special, function(byte)
      return ESCAPES[byte] or ("\\x%02X"):format(byte:byte())
    end)
    .. '"'
end

---@param text string
---@return integer
local function width_of(text)
  return utf8.len(text) or #text
end

---@param one any
---@param other any
---@return boolean
local function comes_before(one, other)
  local kind = type(one)
  if kind ~= type(other) then return kind < type(other) end
  if kind == "number" or kind == "string" then return one < other end
  return ("%p"):format(one) < ("%p"):format(other)
end

--- The length of the table's list part, and its other keys in order.
---@param value table
---@return integer
---@return any[]
local function find_keys(value)
  local length, keys = 0, {}
  while rawget(value, length + 1) ~= nil do
    length = length + 1
  end
  for key in next, value do
    local in_list = math.type(key) == "integer" and key >= 1 and key <= length
    if not in_list then keys[#keys + 1] = key end
  end
  table.sort(keys, comes_before)
  return length, keys
end

--- On one line if they fit. Else each entry has a line, but a run of list items shares them.
---@param entries string[]
---@param length integer
---@param depth integer
---@param room integer
---@param columns integer
---@return string
local function lay_out(entries, length, depth, room, columns)
  local inline = "{ " .. table.concat(entries, ", ") .. " }"
  if width_of(inline) < room and not inline:find "\n" then return inline end
  local indent, lines, can_share = ("  "):rep(depth), {}, false
  for index, entry in ipairs(entries) do
    local is_short = index <= length and not entry:find "^{"
    if can_share and is_short and width_of(lines[#lines] .. entry) + 2 < columns then
      lines[#lines] = lines[#lines] .. " " .. entry .. ","
    else
      lines[#lines + 1] = indent .. "  " .. entry .. ","
    end
    can_share = is_short
  end
  return "{\n" .. table.concat(lines, "\n") .. "\n" .. indent .. "}"
end

---@type fun(value: any, walk: repl.Walk, depth: integer, taken: integer): string
local describe

---@param key any
---@param walk repl.Walk
---@return string
local function label_of(key, walk)
  if type(key) == "string" and scope.is_name(key) then return key .. " = " end
  return "[" .. describe(key, walk, MOST_DEPTH, 0) .. "] = "
end

---@param value table
---@param walk repl.Walk
---@param depth integer
---@return string[] entries
---@return integer length How many of them are list items.
local function describe_entries(value, walk, depth)
  local length, keys = find_keys(value)
  local count, entries = length + #keys, {}
  while #entries < math.min(count, MOST_ENTRIES) and walk.budget > 0 do
    walk.budget = walk.budget - 1
    local index = #entries + 1
    local key, label = index, ""
    if index > length then
      key = keys[index - length]
      label = label_of(key, walk)
    end
    entries[index] = label .. describe(rawget(value, key), walk, depth + 1, width_of(label))
  end
  local shown = #entries
  if shown < count then entries[shown + 1] = ("... %d more"):format(count - shown) end
  return entries, math.min(length, shown)
end

--- `taken` is the width of the label before the value.
function describe(value, walk, depth, taken)
  if type(value) == "string" then return quote(value) end
  local metatable = debug.getmetatable(value)
  if type(value) ~= "table" or (metatable and rawget(metatable, "__tostring")) then
    return tostring(value)
  end
  if next(value) == nil then return "{}" end
  if walk.open[value] then return "<cycle>" end
  if depth >= MOST_DEPTH or walk.budget <= 0 then return "{...}" end
  walk.open[value] = true
  local entries, length = describe_entries(value, walk, depth)
  walk.open[value] = nil
  return lay_out(entries, length, depth, walk.columns - 2 * depth - taken, walk.columns)
end

--- A string that is not inside a table is shown as it is, as by `print`.
---@param value any
---@param columns integer
---@return string
return function(value, columns)
  if type(value) == "string" then return value end
  return describe(value, { columns = columns, open = {}, budget = MOST_IN_ALL }, 0, 0)
end
