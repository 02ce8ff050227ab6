--- Writes docs/reference.md from the annotations in bindings/types.
--- Usage, from the root: lua5.4 scripts/reference.lua [OUTPUT]
local annotations = require "scripts.annotations"

local paragraphs = {
  "# Reference",
  "<!-- Generated from bindings/types by `lua5.4 scripts/reference.lua`. Edit those files. -->",
}

---@param text string
local function write(text)
  if text ~= "" then paragraphs[#paragraphs + 1] = text end
end

---@param items string[]
---@param prefix string
---@param values annotations.Value[]
local function list_values(items, prefix, values)
  for _, value in ipairs(values) do
    local label = value.name and value.name .. ": " .. value.type or value.type
    local text = value.text == "" and "" or " – " .. value.text:gsub("\n", " ")
    items[#items + 1] = ("- %s`%s`%s"):format(prefix, label, text)
  end
end

---@param items string[]
---@param prefix string
---@param overloads string[]
local function list_overloads(items, prefix, overloads)
  for _, overload in ipairs(overloads) do
    items[#items + 1] = ("- %s `%s`"):format(prefix, overload)
  end
end

---@param section annotations.Section
---@param fn annotations.Function
local function write_function(section, fn)
  local owner = (section.module or section.name):match "[^.]*$"
  local arguments = table.concat(fn.arguments, ", ")
  write(("### `%s%s%s(%s)`"):format(owner, fn.is_method and ":" or ".", fn.name, arguments))
  write(fn.text)
  local items = {}
  list_values(items, "", fn.params)
  list_values(items, "Returns ", fn.returns)
  list_overloads(items, "Also", fn.overloads)
  write(table.concat(items, "\n"))
end

---@param section annotations.Section
local function write_section(section)
  write("## " .. (section.module or section.name))
  write(section.text)
  if section.parent then write(("Extends `%s`."):format(section.parent)) end
  if section.alias and section.alias ~= "" then
    write(("Stands for `%s`."):format(section.alias))
  end
  local items = {}
  list_values(items, "", section.fields)
  list_overloads(items, "Called as", section.overloads)
  write(table.concat(items, "\n"))
  for _, fn in ipairs(section.functions) do
    write_function(section, fn)
  end
end

---@param section annotations.Section
---@return string
local function kind_of(section)
  return section.module and "Modules"
    or #section.functions > 0 and "Objects"
    or "Tables and aliases"
end

local headings = {}

--- A heading that differs from an earlier one only in case has a number after its anchor.
---@param name string
---@return string
local function next_anchor(name)
  local anchor = name:lower():gsub("%.", "")
  local earlier = headings[anchor] or 0
  headings[anchor] = earlier + 1
  return earlier == 0 and anchor or anchor .. "-" .. earlier
end

local api = annotations.read "bindings/types"
local ordered, contents = {}, {}
for _, kind in ipairs { "Modules", "Objects", "Tables and aliases" } do
  local links = {}
  for _, section in ipairs(api) do
    if kind_of(section) == kind then
      local name = section.module or section.name
      links[#links + 1] = ("[%s](#%s)"):format(name, next_anchor(name))
      ordered[#ordered + 1] = section
    end
  end
  contents[#contents + 1] = ("- %s: %s"):format(kind, table.concat(links, ", "))
end
write(table.concat(contents, "\n"))
for _, section in ipairs(ordered) do
  write_section(section)
end

local output = assert(io.open(arg[1] or "docs/reference.md", "w"))
assert(output:write(table.concat(paragraphs, "\n\n"), "\n"))
assert(output:close())
