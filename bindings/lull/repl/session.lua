--- The REPL. Each round of reading, running and printing is a task, and that task is the loop's
--- foreground: Ctrl-C or a deadlock cancels it alone.
---
--- These modules keep the globals that they use in locals, since a line may assign to any of them.
local import = ...
local inputs = import "repl.input"
local lull = import "lull"
local scope = import "repl.scope"
local show = import "repl.show"
local error, rawset, select, setmetatable, table = error, rawset, select, setmetatable, table
local stdout, stderr = io.stdout, io.stderr

--- The functions of bindings/cli/repl.c.
---@class repl.Native
---@field set_foreground fun(task: lull.Task?)
---@field attempt fun(fn: function, ...: any): ...
---@field is_terminal fun(): boolean
---@field make_private_folder fun(path: string): boolean?, string?
---@field open_console fun(): repl.Console

local HELP = [[
Type Lua. A line may wait, as in lull.sleep(1), and tasks started with lull.spawn
go on at the prompt. Locals last from line to line.

  .tasks    show every task and what it waits for
  .help     show this
  .exit     leave

  Tab       complete a name
  Up, Down  go through the history; Ctrl-R searches it
  Ctrl-C    cancel the line, and nothing else
  Ctrl-D    cancel every task, let their cleanup run, and leave
]]

---@type table<string, function>
local commands = {}

function commands.help()
  stdout:write(HELP)
end

function commands.tasks()
  stdout:write((lull.dump():gsub("\n?$", "\n", 1)))
end

function commands.exit()
  lull.exit(0)
end

---@param input repl.Input
---@param ... any
local function print_results(input, ...)
  if select("#", ...) == 0 then return end
  local texts = table.pack(...)
  for index = 1, texts.n do
    texts[index] = show(texts[index], input.columns())
  end
  stdout:write(table.concat(texts, "\t"), "\n")
end

--- Reads until the text is a whole chunk or cannot become one. Returns what to run, or else a
--- complaint, or at the end of input neither.
---@param input repl.Input
---@return function? chunk
---@return string? complaint
local function read_chunk(input)
  local text = input.read(false)
  if text == nil then return nil end
  local name = text:match "^%s*%.(%a%w*)%s*$"
  if name then return commands[name], ("unknown command '.%s': try .help"):format(name) end
  text = text:gsub("^=", "return ")
  while true do
    local chunk, complaint, unfinished = scope.compile(text)
    local line = unfinished and input.read(true)
    if not line then return chunk, complaint end
    text = text .. "\n" .. line
  end
end

--- Holds one round in a task of its own, to its end.
---@param native repl.Native
---@param input repl.Input
local function hold_round(native, input)
  local started = false
  local task = lull.spawn({ name = "line" }, function()
    local chunk, complaint = read_chunk(input)
    if chunk then
      started = true
      native.attempt(print_results, input, native.attempt(chunk))
    elseif complaint then
      stderr:write("lull: ", complaint, "\n")
    else
      commands.exit()
    end
  end)
  native.set_foreground(task)
  local ok, err = lull.try(task.await, task)
  if ok then return end
  if lull.kind(err) ~= "cancelled" then error(err, 0) end
  if started then
    input.start_row()
    stderr:write "lull: the line was cancelled\n"
  end
end

---@param native repl.Native
return function(native)
  rawset(_G, "lull", lull)
  if native.is_terminal() then stdout:write "Type .help for help, and Ctrl-D to leave.\n" end
  local input = inputs.open(native, commands)
  local _ <close> = setmetatable({}, {
    __close = function()
      native.set_foreground(nil)
    end,
  })
  while true do
    hold_round(native, input)
  end
end
