--- Where the REPL's lines come from: the line editor on a terminal, or else plain standard input.
local import = ...
local history = import "repl.history"
local stdout, stderr = io.stdout, io.stderr

--- See bindings/cli/terminal.c. An edit begins with `read` and ends when the terminal is closed
--- with `<close>`. `read` and `complete` wait for an answer and its text: a whole "line"; what is
--- before the cursor, to "complete"; or the "end" of input.
---@class repl.Terminal
---@field read fun(self: repl.Terminal, prompt: string): string, string
---@field complete fun(self: repl.Terminal, insertion: string, listing: string): string, string
---@field remember fun(self: repl.Terminal, line: string)
---@field columns fun(self: repl.Terminal): integer
---@field start_row fun(self: repl.Terminal)

---@class repl.Input
---@field read fun(prompt: string): string? Gives nil at the end of input.
---@field columns fun(): integer
---@field start_row fun() Ends a row of the terminal that has been begun.

local inputs = {}

---@return repl.Input
local function open_plain()
  local stdin = import("fs").stdin
  local input = {}

  function input.read(prompt)
    stdout:write(prompt):flush()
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

---@param terminal repl.Terminal
---@param complete repl.Complete
---@param prompt string
---@return string?
local function edit(terminal, complete, prompt)
  local _ <close> = terminal
  local answer, text = terminal:read(prompt)
  while answer == "complete" do
    answer, text = terminal:complete(complete(text, terminal:columns()))
  end
  return answer == "line" and text or nil
end

---@param terminal repl.Terminal
---@param native repl.Native
---@param complete repl.Complete
---@return repl.Input
local function open_edited(terminal, native, complete)
  local input = {}
  local earlier, record = history.open(native.make_private_folder)
  for _, line in ipairs(earlier) do
    terminal:remember(line)
  end
  local latest = earlier[#earlier]

  function input.read(prompt)
    local line = edit(terminal, complete, prompt)
    if line and line:find "%S" and line ~= latest then
      latest = line
      terminal:remember(line)
      record(line)
    end
    return line
  end

  function input.columns()
    return terminal:columns()
  end

  function input.start_row()
    terminal:start_row()
  end

  return input
end

---@param native repl.Native
---@param complete repl.Complete
---@return repl.Input
function inputs.open(native, complete)
  if not native.is_terminal() or os.getenv "TERM" == "dumb" then return open_plain() end
  local ok, terminal = pcall(native.open_terminal)
  if ok then return open_edited(terminal, native, complete) end
  stderr:write("lull: ", terminal --[[@as string]], "\n")
  return open_plain()
end

return inputs
