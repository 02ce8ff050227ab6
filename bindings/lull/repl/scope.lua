--- Compiles the REPL's lines so that their locals last.
---
--- A local that outlives its line is kept as a closure whose one upvalue it is. Later lines join
--- their own upvalue to that one, so they and every earlier function share a single variable.

local CHUNK_NAME = "=stdin"

local scope = {}

--- The locals of one session, by name. Each is a closure that returns the variable.
---@alias repl.Locals table<string, function>

---@param word string
---@return boolean
function scope.is_name(word)
  return word:find "^[%a_][%w_]*$" ~= nil and load("local " .. word) ~= nil
end

--- Sets a local, and declares it first if need be.
---@param locals repl.Locals
---@param name string
---@param value any
function scope.assign(locals, name, value)
  if locals[name] then debug.setupvalue(locals[name], 1, value) end
  locals[name] = locals[name] or function()
    return value
  end
end

--- The distinct words of `text` that `accept` is true of.
---@param text string
---@param accept fun(word: string): any
---@return string[]
local function find_words(text, accept)
  local words, seen = {}, { _ENV = true }
  for word in text:gmatch "[%a_][%w_]*" do
    if not seen[word] and accept(word) then words[#words + 1] = word end
    seen[word] = true
  end
  return words
end

--- Takes a closure that returns the variable `name`, and keeps it unless that is a global.
---@param locals repl.Locals
---@param name string
---@param closure function
local function keep(locals, name, closure)
  local upvalue = debug.getupvalue(closure, 1)
  if upvalue == name then
    locals[name] = closure
  elseif upvalue == nil then
    -- The compiler has folded a `<const>` into the code.
    locals[name] = nil
    scope.assign(locals, name, closure())
  end
end

--- Code to follow `text`, which hands `keep` each name that may be a local by then.
---@param text string
---@return string
local function write_epilogue(text)
  if not text:find "%f[%w_]local%f[^%w_]" then return "" end
  local calls = find_words(text, scope.is_name)
  for index, name in ipairs(calls) do
    calls[index] = (";_LULL_KEEP(%q, function() return %s end)"):format(name, name)
  end
  return table.concat(calls)
end

--- Compiles `text`, which is known to be a chunk, as a function that sees the session's locals.
---@param locals repl.Locals
---@param text string
---@param epilogue string
---@return function?
---@return string?
local function compile_within(locals, text, epilogue)
  local names = find_words(text, function(word)
    return locals[word]
  end)
  table.insert(names, 1, "_LULL_KEEP")
  local source = ("local %s = ...; return function(...) "):format(table.concat(names, ","))
  local maker, complaint = load(source .. text .. "\n" .. epilogue .. " end", CHUNK_NAME, "t")
  if not maker then return nil, complaint end
  local chunk = maker(function(name, closure)
    keep(locals, name, closure)
  end)
  for index = 1, debug.getinfo(chunk, "u").nups do
    local closure = locals[debug.getupvalue(chunk, index)]
    if closure then debug.upvaluejoin(chunk, index, closure, 1) end
  end
  return chunk
end

--- Returns nil if `text` is a chunk; or what is wrong, and whether that is only that it ends early.
---@param text string
---@return string? complaint
---@return boolean unfinished
local function check_syntax(text)
  local _, complaint = load(text, CHUNK_NAME, "t")
  return complaint, complaint ~= nil and complaint:find "<eof>$" ~= nil
end

--- The semicolon keeps `f();` a statement, which prints nothing.
---@param text string
---@return boolean
local function is_expression(text)
  return not check_syntax("return " .. text .. "\n;")
end

--- Whether `text` is neither an expression nor statements, but more lines could make it one.
---@param text string
---@return boolean
function scope.is_unfinished(text)
  local complaint, unfinished = check_syntax(text)
  if not complaint or is_expression(text) then return false end
  local _, unfinished_expression = check_syntax("return " .. text)
  return unfinished or unfinished_expression
end

--- Compiles an expression, as a function that returns its values, or else statements.
---@param locals repl.Locals
---@param text string
---@return function? chunk
---@return string? complaint
function scope.compile(locals, text)
  -- A variable to be closed rules out a tail call, which would drop the line from tracebacks.
  if is_expression(text) then
    return compile_within(locals, "local _LULL_FRAME <close>; return " .. text, "")
  end
  local complaint = check_syntax(text)
  if complaint then return nil, complaint end
  -- The epilogue cannot follow a `return`; the locals of such a line end with it.
  local chunk = compile_within(locals, text, write_epilogue(text))
  if chunk then return chunk end
  return compile_within(locals, text, "")
end

return scope
