--- Measures a WebSocket server with many idle clients: its memory, and whether one client that
--- never reads holds up a broadcast. Exits 1 when a target is missed.
--- Usage: lull scripts/bench/websocket.lua [CLIENTS]   (`ulimit -n` must be above CLIENTS)
local fs = require "lull.fs"
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local websocket = require "lull.websocket"

local HOST, ROUNDS = "127.0.0.1", 7
local MOST_MEBIBYTES, MOST_SLOWDOWN = 80, 1.5

--- More than the system buffers for a connection.
local FLOOD_KIBIBYTES = 32 * 1024

local outboxes = {}

--- What the server does with a socket, by the path of its URL.
---@type table<string, fun(socket: lull.WebSocket)>
local services = {}

function services.echo(socket)
  for text in socket:messages() do
    socket:send(text)
  end
end

--- Broadcasts in the way that docs/websocket.md shows.
function services.chat(socket)
  local outbox = lull.queue(1000)
  outboxes[outbox] = true
  lull.group(function(group)
    group:spawn(function()
      for text in outbox:items() do
        socket:send(text)
      end
    end)
    for text in socket:messages() do
      if text == "flood me" then outbox:put(("x"):rep(1024):rep(FLOOD_KIBIBYTES)) end
      for other in pairs(text == "news" and outboxes or {}) do
        other:try_put(text)
      end
    end
    group:cancel()
  end)
  outboxes[outbox] = nil
end

--- Runs until its input ends.
local function serve()
  local listener = assert(net.listen(HOST, 0))
  lull.spawn({ daemon = true }, http.serve, listener, function(request)
    return websocket.accept(request, services[request.path:sub(2)])
  end)
  print(listener.port)
  io.stdout:flush()
  fs.stdin:read_all()
end

---@param pid integer
---@return number
local function resident_mebibytes(pid)
  return assert(fs.read(("/proc/%d/status"):format(pid))):match "VmRSS:%s*(%d+)" / 1024
end

--- The median of the seconds that a message takes to reach every client.
---@param clients lull.WebSocket[]
---@return number
local function time_broadcast(clients)
  local times = {}
  for round = 1, ROUNDS do
    local began = lull.now()
    assert(clients[1]:send "news")
    for _, client in ipairs(clients) do
      assert(client:receive() == "news")
    end
    times[round] = lull.now() - began
  end
  table.sort(times)
  return times[ROUNDS // 2 + 1]
end

--- A client that asks for more than its connection can hold, and reads only the start of it.
---@param port integer
---@return lull.Stream
local function connect_stuck_client(port)
  local stream = assert(net.connect(HOST, port))
  assert(
    stream:write(
      "GET /chat HTTP/1.1\r\nhost: bench\r\nupgrade: websocket\r\nconnection: upgrade\r\n",
      "sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
      "\x81\x88\0\0\0\0flood me"
    )
  )
  assert(stream:read_exactly(1000))
  return stream
end

--- Starts a server with `count` clients, and gives its memory and the result of `fn`.
---@param service string
---@param count integer
---@param fn fun(clients: lull.WebSocket[], port: integer): number?
---@return number mebibytes, number? result
local function with_server(service, count, fn)
  local words = { "/proc/self/exe", arg[0], "serve" }
  local server <close> = assert(process.spawn(words, { stdin = "pipe", stdout = "pipe" }))
  local port = assert(math.tointeger((server.stdout:read_line())))
  local clients = {}
  for index = 1, count do
    clients[index] = assert(websocket.connect(("ws://%s:%d/%s"):format(HOST, port, service)))
  end
  local memory, result = resident_mebibytes(server.pid), fn(clients, port)
  for _, client in ipairs(clients) do
    assert(client:close())
  end
  return memory, result
end

---@param clients lull.WebSocket[]
---@param port integer
---@return number
local function slowdown_by_stuck_client(clients, port)
  local free = time_broadcast(clients)
  local _ <close> = connect_stuck_client(port)
  return time_broadcast(clients) / free
end

if arg[1] == "serve" then return serve() end

local count = math.tointeger(arg[1] or 10000) or error "usage: websocket.lua [CLIENTS]"
local memory = with_server("echo", count, function() end)
print(("%d idle sockets: %.1f MiB (target: under %d)"):format(count, memory, MOST_MEBIBYTES))
local chat_memory, slowdown = with_server("chat", count, slowdown_by_stuck_client)
print(("with a queue and a second task for each: %.1f MiB"):format(chat_memory))
print(("a broadcast beside a client that never reads: %.2f times as long"):format(slowdown))
if memory >= MOST_MEBIBYTES or slowdown >= MOST_SLOWDOWN then lull.exit(1) end
