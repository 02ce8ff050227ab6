--- Where the REPL's lines come from: the line editor on a terminal, or else plain standard input.
local import = ...
local complete = import "repl.complete"
local history = import "repl.history"
local ipairs, pcall, rawget, require, type = ipairs, pcall, rawget, require, type
local stdout, stderr = io.stdout, io.stderr

--- See bindings/cli/console.c. An edit begins with `read` and ends when the console is closed with
--- `<close>`. `read` and `complete` wait for an answer and its text: a whole "line"; what is before
--- the cursor, to "complete"; or the "end" of input.
---@class repl.Console
---@field read fun(self: repl.Console, prompt: string): string, string
---@field complete fun(self: repl.Console, insertion: string, listing: string): string, string
---@field remember fun(self: repl.Console, line: string)
---@field columns fun(self: repl.Console): integer
---@field start_row fun(self: repl.Console)

---@class repl.Input
---@field read fun(continued: boolean): string? Gives nil at the end of input.
---@field columns fun(): integer
---@field start_row fun() Ends a row of the terminal that has been begun.

local inputs = {}

---@param continued boolean
---@return string
local function prompt(continued)
  local chosen = rawget(_G, continued and "_PROMPT2" or "_PROMPT")
  if type(chosen) == "string" then return chosen end
  return continued and ">> " or "> "
end

---@return repl.Input
local function open_plain()
  local stdin = require("lull.fs").stdin
  local input = {}

  function input.read(continued)
    stdout:write(prompt(continued)):flush()
    local line, message, code = stdin:read_line()
    if line then return line end
    stdout:write "\n"
    if code ~= "EOF" then stderr:write("lull: ", message, "\n") end
    return nil
  end

  function input.columns()
    return 80
  end

  function input.start_row()
    stdout:flush()
  end

  return input
end

---@param console repl.Console
---@param commands table<string, function>
---@param continued boolean
---@return string?
local function edit(console, commands, continued)
  local _ <close> = console
  local answer, text = console:read(prompt(continued))
  while answer == "complete" do
    answer, text = console:complete(complete(text, commands, console:columns()))
  end
  return answer == "line" and text or nil
end

---@param console repl.Console
---@param native repl.Native
---@param commands table<string, function>
---@return repl.Input
local function open_edited(console, native, commands)
  local input = {}
  local earlier, record = history.open(native.make_private_folder)
  for _, line in ipairs(earlier) do
    console:remember(line)
  end
  local latest = earlier[#earlier]

  function input.read(continued)
    local line = edit(console, commands, continued)
    if line and line:find "%S" and line ~= latest then
      latest = line
      console:remember(line)
      record(line)
    end
    return line
  end

  function input.columns()
    return console:columns()
  end

  function input.start_row()
    console:start_row()
  end

  return input
end

---@param native repl.Native
---@param commands table<string, function> The dot commands, for completion.
---@return repl.Input
function inputs.open(native, commands)
  if not native.is_terminal() or os.getenv "TERM" == "dumb" then return open_plain() end
  local ok, console = pcall(native.open_console)
  if ok then return open_edited(console, native, commands) end
  stderr:write("lull: ", console --[[@as string]], "\n")
  return open_plain()
end

return inputs
