--- What a line of the REPL does: Lua code or a dot command. This half of the REPL runs in the
--- program, whether the prompt is in the same process or in one that is attached.
local import = ...
local complete = import "repl.complete"
local core = import "native.core"
local failure = import "native.failure"
local lull = import "lull"
local scope = import "repl.scope"
local show = import "repl.show"

--- Gives the text to insert after `text`, and the choices to show if there is none.
---@alias repl.Complete fun(text: string, columns: integer): string, string

---@alias repl.Write fun(stream: "out"|"err", text: string)

---@class repl.Evaluator
---@field run fun(text: string, columns: integer): boolean Gives false if the line was cancelled.
---@field complete repl.Complete
---@field prompts fun(): string, string For a new line, and for one that goes on.
---@field cancel fun()? Ends a line that outlives the call of `run`, and waits for that.

--- Each gives the text to print, or nil and a complaint.
---@type table<string, fun(argument: string, locals: repl.Locals): string?, string?>
local commands = {}

function commands.help(topic, locals)
  return import "repl.help"(topic, locals)
end

function commands.tasks()
  return (lull.dump():gsub("\n?$", "\n", 1))
end

function commands.top()
  return import "repl.top"()
end

--- The prompt acts on `.exit` itself, so this is reached only with an argument.
function commands.exit()
  return nil, "'.exit' takes no argument"
end

---@param name string
---@param default string
---@return string
local function find_prompt(name, default)
  local chosen = rawget(_G, name)
  return type(chosen) == "string" and chosen or default
end

---@return string, string
local function prompts()
  return find_prompt("_PROMPT", "> "), find_prompt("_PROMPT2", ">> ")
end

---@param columns integer
---@param ... any
---@return string
local function show_results(columns, ...)
  local texts = table.pack(...)
  for index = 1, texts.n do
    texts[index] = show(texts[index], columns)
  end
  return texts.n == 0 and "" or table.concat(texts, "\t") .. "\n"
end

--- `_` is a local of the session, so the program never sees it. A global of that name, such as a
--- library for translations, is not hidden.
---@param locals repl.Locals
---@param ... any
---@return any ...
local function remember_result(locals, ...)
  if select("#", ...) > 0 and rawget(_G, "_") == nil then scope.assign(locals, "_", (...)) end
  return ...
end

---@param locals repl.Locals
---@param text string
---@param columns integer
---@return string? output
---@return string? complaint
local function evaluate(locals, text, columns)
  local name, argument = text:match "^%s*%.(%a%w*)%s*(.*)"
  if name and not commands[name] then
    return nil, ("unknown command '.%s': try .help"):format(name)
  end
  if name then return commands[name](argument:match "^.*%S" or "", locals) end
  if text:find "^%s*_%s*=[^=]" then locals._ = nil end
  local chunk, complaint = scope.compile(locals, text)
  if not chunk then return nil, complaint end
  return show_results(columns, remember_result(locals, core.call(chunk)))
end

---@param write repl.Write
---@param locals repl.Locals
---@return repl.Evaluator
return function(write, locals)
  local evaluator = { prompts = prompts }

  function evaluator.run(text, columns)
    local ended_well, output, complaint = failure.catch(evaluate, locals, text, columns)
    if not ended_well then complaint = failure.describe(output) end
    if complaint then
      write("err", "lull: " .. complaint .. "\n")
    else
      write("out", output)
    end
    return true
  end

  function evaluator.complete(text, columns)
    return complete(text, locals, commands, columns)
  end

  return evaluator
end
