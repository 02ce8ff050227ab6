--- The messages between `--attach` and `--console`. Each is a list of strings, the first of which
--- is its kind.
---
--- | From       | Message                             | Meaning                              |
--- |------------|-------------------------------------|--------------------------------------|
--- | the prompt | run, text, columns                  | Runs a line. `ready` follows.        |
--- | the prompt | cancel                              | Cancels the line, if one is running. |
--- | the prompt | complete, text, columns             | `completion` follows.                |
--- | the program| ready, outcome, prompt, next prompt | Also the first message.              |
--- | the program| out or err, text                    | Output.                              |
--- | the program| completion, insertion, listing      |                                      |
--- | the program| refused, reason                     | The last message, to another user.   |
--- | the program| ended                               | The last message of a program's end. |
local SIZE, FIELD = "<I4", "<s4"

local wire = {}

--- The most bytes in a message.
wire.LIMIT = 16 * 1024 * 1024

---@param ... string|integer
---@return string
function wire.encode(...)
  local fields = { ... }
  for index, field in ipairs(fields) do
    fields[index] = string.pack(FIELD, field)
  end
  return string.pack(FIELD, table.concat(fields))
end

---@param body string
---@return string[]?
local function decode(body)
  local fields, position = {}, 1
  while position <= #body do
    local first = position + string.packsize(SIZE)
    if first > #body + 1 then return nil end
    position = first + string.unpack(SIZE, body, position)
    fields[#fields + 1] = body:sub(first, position - 1)
  end
  return position == #body + 1 and fields or nil
end

--- Gives nil at the end of the connection, and for bytes that are no message.
---@param stream lull.Stream
---@return string[]?
function wire.receive(stream)
  local header = stream:read_exactly(string.packsize(SIZE))
  local size = header and string.unpack(SIZE, header)
  local body = size and size <= wire.LIMIT and stream:read_exactly(size)
  return body and decode(body) or nil
end

return wire
