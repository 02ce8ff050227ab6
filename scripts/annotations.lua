--- Reads the LuaLS annotations in bindings/types, for the reference and for the spec that compares
--- them with the real API.
local annotations = {}

--- A parameter, a result or a field.
---@class annotations.Value
---@field name string?
---@field type string
---@field text string

---@class annotations.Function
---@field name string
---@field is_method boolean
---@field arguments string[] the names in its definition
---@field text string
---@field params annotations.Value[]
---@field returns annotations.Value[]
---@field overloads string[]

--- A module, a class or an alias.
---@class annotations.Section
---@field name string
---@field module string? the name by which it is required
---@field parent string?
---@field alias string?
---@field text string
---@field fields annotations.Value[]
---@field functions annotations.Function[]
---@field overloads string[]

---@param text string
---@return string
local function trim(text)
  return text:match "^%s*(.-)%s*$"
end

--- Splits `text` after the type with which it begins. Outside brackets, a type has a space only
--- beside `|`, or in the results of a `fun`.
---@param text string
---@return string type
---@return string rest
local function split_type(text)
  local depth = 0
  for position, character in text:gmatch "()(.)" do
    if character:find "[(<{[]" then depth = depth + 1 end
    if character:find "[]})>]" then depth = depth - 1 end
    if character == " " and depth == 0 then
      local before, after = text:sub(1, position - 1), text:sub(position + 1)
      if not before:find "[:,|]$" and not after:find "^|" then return before, trim(after) end
    end
  end
  return text, ""
end

---@param name string?
---@param type string
---@param text string
---@return annotations.Value
local function new_value(name, type, text)
  return { name = name, type = type, text = (text:gsub("^#%s*", "")) }
end

---@param text string `name type [description]`
---@return annotations.Value
local function parse_named(text)
  local name, rest = text:match "^(%b[])%s+(.*)"
  if not name then
    name, rest = text:match "^(%S+)%s*(.*)"
  end
  return new_value(name, split_type(rest))
end

---@param text string `type [name] [description]`, or `type # description`
---@return annotations.Value
local function parse_result(text)
  local type, rest = split_type(text)
  local name, description = rest:match "^([%w_.]+)%s*(.*)"
  return new_value(name, type, description or rest)
end

--- Gathers a run of `---` lines. Text before the first tag describes the whole; later text goes on
--- with the tag above it.
---@param lines string[]
---@return table
local function parse_comment(lines)
  local comment = { params = {}, returns = {}, fields = {}, overloads = {} }
  local lists = { param = comment.params, field = comment.fields, ["return"] = comment.returns }
  local text, last = {}, nil
  for _, line in ipairs(lines) do
    local tag, rest = line:match "^%s*@(%a+)%s*(.*)"
    if lists[tag] then
      last = tag == "return" and parse_result(rest) or parse_named(rest)
      table.insert(lists[tag], last)
    elseif tag == "overload" then
      table.insert(comment.overloads, rest)
    elseif tag then
      comment[tag] = rest
    elseif line:find "^%s*|" and comment.alias then
      table.insert(comment.fields, new_value(nil, split_type(line:match "|%s*(.*)")))
    elseif last then
      last.text = trim(last.text .. " " .. trim(line))
    else
      text[#text + 1] = line:gsub("^ ", "")
    end
  end
  comment.text = trim(table.concat(text, "\n"))
  return comment
end

---@param api table
---@param name string
---@param comment table what it says of the section is added
---@return annotations.Section
local function extend_section(api, name, comment)
  if not api[name] then
    api[name] = { name = name, text = "", fields = {}, functions = {}, overloads = {} }
    api[#api + 1] = api[name]
  end
  local section = api[name]
  section.text = trim(section.text .. "\n\n" .. comment.text)
  for _, key in ipairs { "fields", "overloads" } do
    table.move(comment[key], 1, #comment[key], #section[key] + 1, section[key])
  end
  return section
end

---@param api table
---@param comment table
---@return annotations.Section?
local function declare_type(api, comment)
  if comment.alias then
    local name, rest = comment.alias:match "^(%S+)%s*(.*)"
    local section = extend_section(api, name, comment)
    section.alias = split_type(rest)
  elseif comment.class then
    local name, rest = comment.class:gsub("^%b()%s*", ""):match "^([%w_.]+)(.*)"
    local section = extend_section(api, name, comment)
    section.parent = rest:match ":%s*([%w_.]+)" or section.parent
    return section
  end
end

---@param section annotations.Section
---@param comment table
---@param definition string what follows the name of the table
local function define_function(section, comment, definition)
  local separator, name, arguments = definition:match "^([.:])([%w_]+)(%b())"
  comment.name, comment.is_method, comment.arguments = name, separator == ":", {}
  for argument in arguments:gmatch "[%w_.]+" do
    table.insert(comment.arguments, argument)
  end
  table.insert(section.functions, comment)
end

--- Takes in one comment and the line of code after it, which may be empty.
---@param api table
---@param file {module: string?, tables: table<string, annotations.Section>}
---@param comment table
---@param code string
local function read_statement(api, file, comment, code)
  if comment.meta then file.module = comment.meta:match "%S+" end
  local class = declare_type(api, comment)
  local variable = code:match "^local ([%w_]+)"
  local owner, definition = code:match "^function ([%w_]+)(.*)"
  local holder, field = code:match "^([%w_]+)%.([%w_]+) ="
  local returned = code:match "^return ([%w_]+)"
  if variable then
    file.tables[variable] = class or extend_section(api, assert(file.module, code), comment)
  elseif owner then
    define_function(assert(file.tables[owner], code), comment, definition)
  elseif holder then
    local type, text = split_type(comment.type or "any")
    table.insert(file.tables[holder].fields, new_value(field, type, trim(comment.text .. text)))
  elseif returned and file.module then
    file.tables[returned].module = file.module
  end
end

---@param api table
---@param path string
local function read_file(api, path)
  local file, lines = { tables = {} }, {}
  for line in io.lines(path) do
    if line:find "^%-%-%-" then
      lines[#lines + 1] = trim(line):sub(4)
    else
      read_statement(api, file, parse_comment(lines), line)
      lines = {}
    end
  end
  read_statement(api, file, parse_comment(lines), "")
end

--- The sections in the order of their files, and also by name.
---@param folder string
---@return table<integer|string, annotations.Section>
function annotations.read(folder)
  local api = {}
  local listing <close> =
    assert(io.popen(("find '%s' -name '*.lua' | LC_ALL=C sort"):format(folder)))
  for path in listing:lines() do
    read_file(api, path)
  end
  return api
end

return annotations
