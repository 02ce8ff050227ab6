--- The command `.help`. At build time, scripts/help.lua makes the entries from bindings/types.
local import = ...
local check = import "check"

local MOST_SUGGESTIONS = 8

local SUMMARY = [[
Type Lua. A line may wait, as in lull.sleep(1), and tasks started with lull.spawn
go on at the prompt. Locals last from line to line, and _ is the last result.

  .tasks      show every task and what it waits for
  .top        show the tasks that have used the most CPU time
  .help NAME  describe a call, a module or a type: lull.queue, fs.open, Queue:get
  .help       show this
  .exit       leave

  Tab         complete a name
  Up, Down    go through the history; Ctrl-R searches it
  Ctrl-C      cancel the line, and nothing else
  Ctrl-D      leave: cancel every task and let their cleanup run, or, after
              --attach, let the program go on
]]

--- With the variable at the start of `topic` replaced by the name of its type, as `q:get` is by
--- `lull.Queue.get`.
---@param topic string
---@param locals repl.Locals
---@return string
local function name_by_type(topic, locals)
  local variable, rest = topic:match "^([%w_]*)(.*)"
  local value = rawget(_G, variable)
  if locals[variable] then value = locals[variable]() end
  return check.type_name(value) .. rest
end

--- The full names that end in `topic`, whatever their case; or else those that hold its last word.
---@param entries table<string, string>
---@param topic string
---@return string[] names
---@return boolean are_whole
local function search(entries, topic)
  local ending, word = "." .. topic:lower(), topic:lower():match "[^.]*$"
  local whole, partial = {}, {}
  for name in next, entries do
    if name:lower():sub(-#ending) == ending then whole[#whole + 1] = name end
    if name:lower():find(word, 1, true) then partial[#partial + 1] = name end
  end
  local names = #whole > 0 and whole or partial
  table.sort(names)
  return names, #whole > 0
end

---@param topic string
---@param locals repl.Locals
---@return string? text
---@return string? complaint
return function(topic, locals)
  if topic == "" then return SUMMARY end
  local entries, key = import "repl.help_entries", topic:match("^[^(]*"):gsub(":", ".")
  local entry = entries[key] or entries["lull." .. key] or entries[name_by_type(key, locals)]
  if entry then return entry end
  local names, are_whole = search(entries, key)
  if are_whole and #names == 1 then return entries[names[1]] end
  local choices =
    table.concat(names, ", ", 1, #names < MOST_SUGGESTIONS and #names or MOST_SUGGESTIONS)
  return nil, ("no help on '%s': try .help %s"):format(topic, #names > 0 and choices or "lull")
end
