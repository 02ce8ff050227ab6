-- Takes one message by SMTP. Gives its port, and a task whose result is all that the client said.
local lull = require "lull"
local net = require "lull.net"

local function converse(listener)
  local stream <close> = assert(listener:accept())
  local lines, in_data = {}, false
  listener:close()
  stream:write "220 ready\r\n"
  for line in stream:lines() do
    lines[#lines + 1], in_data = line, line == "DATA" or in_data and line ~= "."
    if line == "DATA" then stream:write "354 go on\r\n" end
    if not in_data then stream:write "250 ok\r\n" end
  end
  return table.concat(lines, "\n")
end

return function()
  local listener = assert(net.listen("127.0.0.1", 0))
  return listener.port, lull.spawn(converse, listener)
end
