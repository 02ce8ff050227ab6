--- The REPL's prompt. Each round of reading, running and printing is a task, and that task is the
--- loop's foreground: Ctrl-C or a deadlock cancels it alone.
local import = ...
local inputs = import "repl.input"
local lull = import "lull"
local new_evaluator = import "repl.evaluator"
local scope = import "repl.scope"
local stdout, stderr = io.stdout, io.stderr

--- The functions of bindings/cli/repl.c.
---@class repl.Native
---@field set_foreground fun(task: lull.Task?)
---@field is_terminal fun(): boolean
---@field make_private_folder fun(path: string): boolean?, string?
---@field open_terminal fun(): repl.Terminal

--- Once a line has had this many seconds to stop, another Ctrl-C gives up on it.
local PATIENCE = 1
local EXIT_INTERRUPTED = 130

local session = {}

--- Reads until the text is a whole chunk or cannot become one. Gives nil at the end of input.
---@param input repl.Input
---@param evaluator repl.Evaluator
---@return string?
local function read_chunk(input, evaluator)
  local first_prompt, next_prompt = evaluator.prompts()
  local text = input.read(first_prompt)
  if text == nil then return nil end
  text = text:gsub("^=", "return ")
  while scope.is_unfinished(text) do
    local line = input.read(next_prompt)
    if not line then break end
    text = text .. "\n" .. line
  end
  return text
end

--- Runs `fn` in a task that Ctrl-C cancels. Gives whether it returned, and then its result.
---@param native repl.Native
---@param fn function
---@return boolean returned
---@return any result
local function run_in_foreground(native, fn)
  local task = lull.spawn({ name = "line" }, fn)
  native.set_foreground(task)
  local returned, result = lull.try(task.await, task)
  if not returned and lull.kind(result) ~= "cancelled" then error(result, 0) end
  return returned, result
end

---@param native repl.Native
---@param cancel fun()
local function stop_line(native, cancel)
  local start = lull.now()
  while not run_in_foreground(native, cancel) do
    if lull.now() - start >= PATIENCE then
      stderr:write "\nlull: the line has not stopped; leaving it to the program\n"
      lull.exit(EXIT_INTERRUPTED)
    end
  end
end

---@param native repl.Native
---@param input repl.Input
---@param evaluator repl.Evaluator
local function hold_round(native, input, evaluator)
  local started = false
  local returned, finished = run_in_foreground(native, function()
    local text = read_chunk(input, evaluator)
    if not text or text:find "^%s*%.exit%s*$" then return lull.exit(0) end
    started = true
    return evaluator.run(text, input.columns())
  end)
  if not started or returned and finished then return end
  if not returned and evaluator.cancel then stop_line(native, evaluator.cancel) end
  input.start_row()
  stderr:write "lull: the line was cancelled\n"
end

--- Holds a session until the process exits.
---@param native repl.Native
---@param evaluator repl.Evaluator
function session.hold(native, evaluator)
  if native.is_terminal() then stdout:write "Type .help for help, and Ctrl-D to leave.\n" end
  local input = inputs.open(native, evaluator.complete)
  local _ <close> = lull.defer(function()
    native.set_foreground(nil)
  end)
  while true do
    hold_round(native, input, evaluator)
  end
end

--- Writes to this process's own output.
---@type repl.Write
function session.write(stream, text)
  local file = stream == "err" and stderr or stdout
  file:write(text)
  file:flush()
end

--- The REPL of this process.
---@param native repl.Native
function session.start(native)
  rawset(_G, "lull", lull)
  session.hold(native, new_evaluator(session.write, {}))
end

return session
