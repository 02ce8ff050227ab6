--- What Tab does. It only looks into tables, and never runs the program's code.
local import = ...
local scope = import "repl.scope"

local MOST_LISTED = 200
local KEYWORDS = [[and break do else elseif end false for function goto if in local nil not or
  repeat return then true until while]]

---@alias repl.Members table<string, {value: any}>

--- What indexing `value` can give: its own fields, then those along its `__index` tables.
---@param value any
---@return repl.Members
local function members_of(value)
  local members, seen = {}, {}
  while value ~= nil and type(value) ~= "number" and not seen[value] do
    seen[value] = true
    for key, member in next, type(value) == "table" and value or {} do
      if type(key) == "string" and not members[key] then members[key] = { value = member } end
    end
    local metatable = debug.getmetatable(value)
    value = metatable and rawget(metatable, "__index")
    -- An object of lull's that has computed fields keeps its methods apart.
    if type(value) == "function" then value = rawget(metatable, "methods") end
  end
  return members
end

---@param locals repl.Locals
---@return repl.Members
local function visible_names(locals)
  local members = members_of(_G)
  for name, closure in next, locals do
    members[name] = { value = closure() }
  end
  return members
end

--- The names that can follow `path`, such as "lull." or "q:".
---@param locals repl.Locals
---@param path string
---@return repl.Members
local function members_after(locals, path)
  local members = visible_names(locals)
  for name in path:gmatch "([^.:]*)[.:]" do
    members = members_of(members[name] and members[name].value)
  end
  for name, box in next, members do
    local is_method = type(box.value) == "function"
    if not scope.is_name(name) or (path:find ":$" and not is_method) then members[name] = nil end
  end
  for keyword in (path == "" and KEYWORDS or ""):gmatch "%a+" do
    members[keyword] = {}
  end
  return members
end

--- Splits off the name at the end of `text`, and the fields and dots that lead to it.
---@param text string
---@return string path
---@return string stem
local function split(text)
  local chain = text:reverse():match("^[%w_.:]*"):reverse():gsub("^.*%.%.", "")
  return chain:match "^(.-)([%w_]*)$"
end

---@param names string[] In order.
---@return string
local function common_start(names)
  local first, last, length = names[1], names[#names], 0
  while length < #first and first:byte(length + 1) == last:byte(length + 1) do
    length = length + 1
  end
  return first:sub(1, length)
end

---@param names string[]
---@param columns integer
---@return string
local function list(names, columns)
  local count, width, cells = math.min(#names, MOST_LISTED), 0, {}
  for index = 1, count do
    width = math.max(width, #names[index] + 2)
  end
  local across = math.max(1, columns // width)
  for index = 1, count do
    local ends_row = index % across == 0 or index == count
    cells[index] = names[index] .. (ends_row and "\n" or (" "):rep(width - #names[index]))
  end
  if count < #names then cells[count + 1] = ("... %d more\n"):format(#names - count) end
  return table.concat(cells)
end

--- Returns the text to insert after `text`, and the choices to show if there is none.
---@param text string
---@param locals repl.Locals
---@param commands table<string, function>
---@param columns integer
---@return string insertion
---@return string listing
return function(text, locals, commands, columns)
  local path, stem = split(text)
  if path == "" and stem == "" and not text:find "%S$" then return "  ", "" end
  local names = {}
  for name in next, text:find "^%s*%.%a*$" and commands or members_after(locals, path) do
    if name:sub(1, #stem) == stem then names[#names + 1] = name end
  end
  if #names == 0 then return "", "" end
  table.sort(names)
  local insertion = common_start(names):sub(#stem + 1)
  return insertion, insertion == "" and #names > 1 and list(names, columns) or ""
end
