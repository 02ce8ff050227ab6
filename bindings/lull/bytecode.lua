--- Tells from a function's compiled code what it does with a field that it reads. An `__index`
--- function has no other way to tell `if t.name then` from `t.name()`.
---
--- The layout is that of `string.dump`, which is the same in every release of Lua 5.4.
local unpack = string.unpack

local SIGNATURE, HEADER_SIZE = "\27Lua\x54\0", 32
local GETTABUP, GETTABLE, GETFIELD, SELF = 11, 12, 14, 20
local JMP, CALL, TAILCALL, EXTRAARG = 56, 68, 69, 82
local NUMBER, STRING = 3, 4
--- In place of a step from the line before: the line is in the list of absolute ones.
local ABSOLUTE_LINE = -128

---@class bytecode.Reader
---@field dump string
---@field position integer

---@class bytecode.Function
---@field code integer[]
---@field strings table<integer, string> its constants that are strings, by index from 0
---@field lines integer[] of each instruction; empty if they were stripped

---@param reader bytecode.Reader
---@param format string
---@return any
local function read(reader, format)
  local value
  value, reader.position = unpack(format, reader.dump, reader.position)
  return value
end

--- Seven bits to a byte, and the last byte has its top bit set.
---@param reader bytecode.Reader
---@return integer
local function read_size(reader)
  local size = 0
  repeat
    local byte = read(reader, "B")
    size = size << 7 | byte & 0x7F
  until byte >= 0x80
  return size
end

---@param reader bytecode.Reader
---@return string
local function read_string(reader)
  return read(reader, "c" .. math.max(read_size(reader) - 1, 0))
end

---@param reader bytecode.Reader
---@param format string
---@return any[]
local function read_list(reader, format)
  local list = {}
  for index = 1, read_size(reader) do
    list[index] = read(reader, format)
  end
  return list
end

---@param reader bytecode.Reader
---@return table<integer, string>
local function read_constants(reader)
  local strings = {}
  for index = 0, read_size(reader) - 1 do
    local kind = read(reader, "B") & 0xF
    if kind == NUMBER then read(reader, "n") end
    if kind == STRING then strings[index] = read_string(reader) end
  end
  return strings
end

---@param reader bytecode.Reader
---@param line integer On which the function was defined.
---@return integer[]
local function read_lines(reader, line)
  local lines = read_list(reader, "b")
  read_size(reader)
  for index, step in ipairs(lines) do
    if step == ABSOLUTE_LINE then read_size(reader) end
    line = step == ABSOLUTE_LINE and read_size(reader) or line + step
    lines[index] = line
  end
  return lines
end

---@param reader bytecode.Reader
local function skip_names(reader)
  for _ = 1, read_size(reader) do -- the locals, each with its range
    read_string(reader)
    read_size(reader)
    read_size(reader)
  end
  for _ = 1, read_size(reader) do -- the upvalues
    read_string(reader)
  end
end

---@param reader bytecode.Reader
---@return bytecode.Function
local function read_function(reader)
  read_string(reader) -- the source
  local first_line = read_size(reader)
  read_size(reader) -- the last line
  read(reader, "c3") -- the parameters, and the size of the stack
  local code = read_list(reader, "I4")
  local strings = read_constants(reader)
  read_list(reader, "c3") -- the upvalues
  for _ = 1, read_size(reader) do
    read_function(reader)
  end
  local lines = read_lines(reader, first_line)
  skip_names(reader)
  return { code = code, strings = strings, lines = lines }
end

--- Whether the instruction may read the field `key`. A key in a register may be any.
---@param fn bytecode.Function
---@param instruction integer
---@param key string
---@return boolean
local function may_read(fn, instruction, key)
  local operation, is_key = instruction & 0x7F, fn.strings[instruction >> 24] == key
  if operation == GETTABUP or operation == GETFIELD then return is_key end
  return operation == GETTABLE or operation == SELF and (is_key or instruction & 0x8000 == 0)
end

--- Whether the value that the instruction at `index` loads is only called. The arguments are built
--- in higher registers, so the call is then the next instruction to have its register first.
---@param code integer[]
---@param index integer
---@return boolean
local function is_called(code, index)
  local register = code[index] >> 7 & 0xFF
  for later = index + 1, #code do
    local operation, first = code[later] & 0x7F, code[later] >> 7 & 0xFF
    if operation ~= JMP and operation ~= EXTRAARG and first == register then
      return operation == CALL or operation == TAILCALL
    end
  end
  return false
end

--- The functions that have been read, since a program may test for a field in a loop.
---@type table<function, bytecode.Function|false>
local known = setmetatable({}, { __mode = "k" })

---@param closure function
---@return bytecode.Function|false
local function decode(closure)
  local dump = string.dump(closure)
  if string.sub(dump, 1, #SIGNATURE) ~= SIGNATURE then return false end
  return read_function { dump = dump, position = HEADER_SIZE + 1 }
end

local bytecode = {}

--- Whether a Lua function reads the field `key` on that line, and each time only to call it.
---@param closure function
---@param line integer
---@param key string
---@return boolean
function bytecode.only_calls_field(closure, line, key)
  if known[closure] == nil then known[closure] = decode(closure) end
  local fn, found = known[closure], false
  if not fn then return false end
  for index, instruction in ipairs(fn.code) do
    if (fn.lines[index] or line) == line and may_read(fn, instruction, key) then
      if not is_called(fn.code, index) then return false end
      found = true
    end
  end
  return found
end

return bytecode
