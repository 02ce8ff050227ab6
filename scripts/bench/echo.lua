-- Round trips a second through a TCP echo on loopback, with the server in a process of its own.
--
--   lull scripts/bench/echo.lua [CONNECTIONS [ROUND_TRIPS [BYTES [WORDS BEFORE THE SERVER...]]]]
--   lull scripts/bench/echo.lua 64 2000 64 strace -c
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"

local function echo(stream)
  while true do
    local data = stream:read()
    if not (data and stream:write(data)) then return end
  end
end

-- The server ends with its standard input.
if arg[1] == "serve" then
  local listener <close> = assert(net.listen("127.0.0.1", 0))
  local fs = require "lull.fs"
  fs.stdout:write(listener.port, "\n")
  lull.race(function()
    listener:serve(echo)
  end, function()
    fs.stdin:read_all()
  end)
  fs.stdout:write(os.clock(), "\n")
  return
end

local function count(position, default)
  local value = math.tointeger(tonumber(arg[position] or default))
  assert(value and value > 0, "usage: echo.lua [CONNECTIONS [ROUND_TRIPS [BYTES]]]")
  return value
end

local connections, round_trips, message = count(1, 64), count(2, 5000), ("x"):rep(count(3, 64))

local words = table.move(arg, 4, #arg, 1, {})
table.move({ arg[-1], arg[0], "serve" }, 1, 3, #words + 1, words)
local server <close> = assert(process.spawn(words, { stdin = "pipe", stdout = "pipe" }))
local port = assert(math.tointeger(tonumber(server.stdout:read_line())))

local function converse()
  local stream <close> = assert(net.connect("127.0.0.1", port))
  for _ = 1, round_trips do
    assert(stream:write(message))
    assert(stream:read_exactly(#message) == message)
  end
end

local start = lull.now()
lull.group(function(group)
  for _ = 1, connections do
    group:spawn(converse)
  end
end)
local seconds, total = lull.now() - start, connections * round_trips
server.stdin:close()
local processor_time = assert(tonumber(server.stdout:read_line()))
server:wait()

print(("%d round trips in %.2f s: %.0f a second"):format(total, seconds, total / seconds))
print(("server: %.2f µs of processor time for each"):format(processor_time / total * 1e6))
