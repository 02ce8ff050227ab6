-- Three pretend sockets each read 4096 bytes, and wait half a second after every chunk.
-- While one waits the others read, so the whole takes as long as the slowest: 4 s, not 7.
local lull = require "lull"

local function read_socket(number, chunk_size)
  local left = 4096
  while left > 0 do
    print(("socket %d: read %d bytes"):format(number, chunk_size))
    left = left - chunk_size
    lull.sleep(0.5) -- only this task waits
  end
  print(("socket %d: finished"):format(number))
end

-- A group ends when all of its tasks have.
lull.group(function(group)
  group:spawn(read_socket, 1, 1024)
  group:spawn(read_socket, 2, 2048)
  group:spawn(read_socket, 3, 512)
end)

print(("total: t=%.0f"):format(lull.now()))
