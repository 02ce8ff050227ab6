--- Makes the entries of the REPL's `.help` from the annotations in bindings/types, for embed.lua.
local annotations = require "scripts.annotations"

local WIDTH = 79

--- Fills each paragraph of `text` to the width.
---@param text string
---@param indent string Of the first line.
---@param hanging string Of the others.
---@return string
local function fill(text, indent, hanging)
  local lines = {}
  for paragraph in (text .. "\n\n"):gmatch "(.-)\n\n" do
    local is_fresh = true
    for word in paragraph:gmatch "%S+" do
      if is_fresh or #lines[#lines] + 1 + #word > WIDTH then
        lines[#lines + 1] = (#lines == 0 and indent or hanging) .. word
      else
        lines[#lines] = lines[#lines] .. " " .. word
      end
      is_fresh = false
    end
  end
  return #lines == 0 and "" or table.concat(lines, "\n") .. "\n"
end

---@param prefix string
---@param values annotations.Value[]
---@return string
local function list_values(prefix, values)
  local items = {}
  for index, value in ipairs(values) do
    local label = value.name and value.name .. ": " .. value.type or value.type
    local text = value.text == "" and "" or " - " .. value.text
    items[index] = fill(prefix .. label .. text, "    ", "        ")
  end
  return table.concat(items)
end

---@param prefix string
---@param overloads string[]
---@return string
local function list_overloads(prefix, overloads)
  local values = {}
  for index, overload in ipairs(overloads) do
    values[index] = { type = overload, text = "" }
  end
  return list_values(prefix, values)
end

--- The fields of the tables of options that a function takes.
---@param api table<integer|string, annotations.Section>
---@param fn annotations.Function
---@return string
local function list_options(api, fn)
  local types, lists, seen = { table.concat(fn.overloads, " ") }, {}, {}
  for _, param in ipairs(fn.params) do
    types[#types + 1] = param.type
  end
  for name in table.concat(types, " "):gmatch "[%w_.]+Options" do
    if api[name] and not seen[name] then
      lists[#lists + 1] = "  " .. name .. "\n" .. list_values("", api[name].fields)
    end
    seen[name] = true
  end
  return table.concat(lists)
end

---@param api table<integer|string, annotations.Section>
---@param owner string
---@param fn annotations.Function
---@return string
local function describe_function(api, owner, fn)
  local arguments = table.concat(fn.arguments, ", ")
  return ("%s%s%s(%s)\n"):format(
    owner:match "[^.]*$",
    fn.is_method and ":" or ".",
    fn.name,
    arguments
  ) .. fill(fn.text, "  ", "  ") .. list_values("", fn.params) .. list_values(
    "returns ",
    fn.returns
  ) .. list_overloads("also ", fn.overloads) .. list_options(api, fn)
end

---@param name string
---@param section annotations.Section
---@return string
local function describe_section(name, section)
  local calls = {}
  for index, fn in ipairs(section.functions) do
    calls[index] = fn.name
  end
  table.sort(calls)
  return name
    .. (section.parent and ", which extends " .. section.parent or "")
    .. (section.alias and section.alias ~= "" and " stands for " .. section.alias or "")
    .. "\n"
    .. fill(section.text, "  ", "  ")
    .. list_values("", section.fields)
    .. list_overloads("called as ", section.overloads)
    .. fill(#calls > 0 and "Calls: " .. table.concat(calls, ", ") or "", "  ", "    ")
end

--- Gives the source of a module: a table from full names, such as "lull.Queue.get", to text.
---@param folder string
---@return string
return function(folder)
  local api, lines = annotations.read(folder), {}
  local function add(name, text)
    lines[#lines + 1] = ("[%q] = %q,"):format(name, text)
  end
  for _, section in ipairs(api) do
    local name = section.module or section.name
    add(name, describe_section(name, section))
    for _, field in ipairs(section.fields) do
      if field.name then
        add(name .. "." .. field.name, name .. "\n" .. list_values("", { field }))
      end
    end
    for _, fn in ipairs(section.functions) do
      add(name .. "." .. fn.name, describe_function(api, name, fn))
    end
  end
  return "return {\n" .. table.concat(lines, "\n") .. "\n}\n"
end
