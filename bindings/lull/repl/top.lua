--- The command `.top`: the live tasks that have run for longest.
local import = ...
local lull = import "lull"

local MOST_ROWS = 20

---@return {task: lull.Task, seconds: number, order: integer}[] rows The busiest first.
---@return number total
local function measure()
  local rows, total = lull.tasks(), 0
  for index, task in ipairs(rows) do
    rows[index] = { task = task, seconds = task:cpu_time(), order = index }
    total = total + rows[index].seconds
  end
  table.sort(rows, function(one, other)
    if one.seconds ~= other.seconds then return one.seconds > other.seconds end
    return one.order < other.order
  end)
  return rows, total
end

---@return string
return function()
  local rows, total = measure()
  local lines = { "  CPU time  share  task\n" }
  for index = 1, math.min(#rows, MOST_ROWS) do
    local row = rows[index]
    local share = total > 0 and 100 * row.seconds / total or 0
    lines[index + 1] = ("%8.3f s  %4.0f%%  %s\n"):format(row.seconds, share, row.task:name())
  end
  if #rows > MOST_ROWS then lines[#lines + 1] = ("... %d more\n"):format(#rows - MOST_ROWS) end
  return table.concat(lines)
end
