--- Compiles the REPL's lines so that their locals last.
---
--- A local that outlives its line is kept as a closure whose one upvalue it is. Later lines join
--- their own upvalue to that one, so they and every earlier function share a single variable.
local debug, ipairs, load, next, table = debug, ipairs, load, next, table

local CHUNK_NAME = "=stdin"

local scope = {}

---@type table<string, function>
local locals = {}

---@param word string
---@return boolean
function scope.is_name(word)
  return word:find "^[%a_][%w_]*$" ~= nil and load("local " .. word) ~= nil
end

--- The session's locals, by name.
---@return table<string, {value: any}>
function scope.locals()
  local boxes = {}
  for name, closure in next, locals do
    boxes[name] = { value = closure() }
  end
  return boxes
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
---@param name string
---@param closure function
local function keep(name, closure)
  local upvalue = debug.getupvalue(closure, 1)
  if upvalue == name then
    locals[name] = closure
  elseif upvalue == nil then
    -- The compiler has folded a `<const>` into the code.
    local value = closure()
    locals[name] = function()
      return value
    end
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
---@param text string
---@param epilogue string
---@return function?
---@return string?
local function compile_within(text, epilogue)
  local names = find_words(text, function(word)
    return locals[word]
  end)
  table.insert(names, 1, "_LULL_KEEP")
  local source = ("local %s = ...; return function(...) "):format(table.concat(names, ","))
  local maker, complaint = load(source .. text .. "\n" .. epilogue .. " end", CHUNK_NAME, "t")
  if not maker then return nil, complaint end
  local chunk = maker(keep)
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

--- Compiles an expression, as a function that returns its values, or else statements.
---@param text string
---@return function? chunk
---@return string? complaint
---@return boolean? unfinished Whether more lines could still make a chunk of it.
function scope.compile(text)
  -- The semicolon keeps `f();` a statement, which prints nothing. A variable to be closed rules out
  -- a tail call, which would drop the line from tracebacks.
  if not check_syntax("return " .. text .. "\n;") then
    return compile_within("local _LULL_FRAME <close>; return " .. text, "")
  end
  local complaint, unfinished = check_syntax(text)
  if complaint then
    local _, unfinished_expression = check_syntax("return " .. text)
    return nil, complaint, unfinished or unfinished_expression
  end
  -- The epilogue cannot follow a `return`; the locals of such a line end with it.
  local chunk = compile_within(text, write_epilogue(text))
  if chunk then return chunk end
  return compile_within(text, "")
end

return scope
