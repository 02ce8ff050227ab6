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
local FLOOD_SIZE = 32 * 1024 * 1024

--- The broadcasting server of docs/websocket.md. It runs until its input ends.
local function serve()
  local outboxes = {}
  local function chat(socket)
    local outbox = lull.queue(1000)
    outboxes[outbox] = true
    lull.group(function(group)
      group:spawn(function()
        for text in outbox:items() do
          socket:send(text)
        end
      end)
      for text in socket:messages() do
        if text == "flood me" then outbox:put(("x"):rep(FLOOD_SIZE)) end
        for other in pairs(text == "news" and outboxes or {}) do
          other:try_put(text)
        end
      end
      group:cancel()
    end)
    outboxes[outbox] = nil
  end
  local listener = assert(net.listen(HOST, 0))
  lull.spawn({ daemon = true }, http.serve, listener, function(request)
    return websocket.accept(request, chat)
  end)
  print(listener.port)
  io.stdout:flush()
  lull.to_thread(io.read)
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
      "GET / HTTP/1.1\r\nhost: bench\r\nupgrade: websocket\r\nconnection: upgrade\r\n",
      "sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
      "\x81\x88\0\0\0\0flood me"
    )
  )
  assert(stream:read_exactly(1000))
  return stream
end

---@param count integer
---@return boolean targets_are_met
local function measure(count)
  local words = { "/proc/self/exe", arg[0], "serve" }
  local server <close> = assert(process.spawn(words, { stdin = "pipe", stdout = "pipe" }))
  local port = assert(math.tointeger(server.stdout:read_line()))
  local clients = {}
  for index = 1, count do
    clients[index] = assert(websocket.connect(("ws://%s:%d"):format(HOST, port)))
  end
  local free = time_broadcast(clients)
  local memory = resident_mebibytes(server.pid)
  local _ <close> = connect_stuck_client(port)
  local slowdown = time_broadcast(clients) / free

  print(("memory: %.1f MiB for %d idle (target: under %d)"):format(memory, count, MOST_MEBIBYTES))
  print(("broadcast: %.0f ms"):format(free * 1000))
  print(
    ("beside a stuck client: %.2f times that (target: under %s)"):format(slowdown, MOST_SLOWDOWN)
  )
  return memory < MOST_MEBIBYTES and slowdown < MOST_SLOWDOWN
end

if arg[1] == "serve" then
  serve()
elseif not measure(math.tointeger(arg[1]) or 10000) then
  lull.exit(1)
end
