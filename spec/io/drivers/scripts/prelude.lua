-- For the scripts of this folder, which must print the same with and without lull.luasocket.
local socket = require "socket"

local prelude = {}

-- Prints values with their count, and so that 1, 1.0 and "1" differ.
function prelude.show(label, ...)
  local texts = {}
  for index = 1, select("#", ...) do
    local value = select(index, ...)
    local text = type(value) == "string" and ("%q"):format(value) or tostring(value)
    texts[index] = text:gsub(": 0x%x+", "")
  end
  print(label, table.concat(texts, ", "))
end

-- Prints only the types.
function prelude.kinds(label, ...)
  local names = {}
  for index = 1, select("#", ...) do
    local value = select(index, ...)
    names[index] = math.type(value) or type(value)
  end
  print(label, table.concat(names, ", "))
end

-- Prints the cause, in brackets, of the error that `fn` raises.
function prelude.refusal(label, fn, ...)
  local ok, err = pcall(fn, ...)
  print(label, ok, not ok and tostring(err):match "%((.-)[,)]")
end

-- Two ends of a connection.
function prelude.pair()
  local server = assert(socket.bind("127.0.0.1", 0))
  local client = assert(socket.connect("127.0.0.1", (select(2, server:getsockname()))))
  local peer = assert(server:accept())
  server:close()
  return client, peer
end

return prelude
