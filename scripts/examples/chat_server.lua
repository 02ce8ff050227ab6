-- A chat room. A client's first line is its name, and each later line goes to all the others.
-- A client that falls too far behind is evicted, so it never holds up the room. On SIGTERM or
-- SIGINT the server stops accepting, says goodbye, and gives the clients time to take the rest.
--
--   lull chat_server.lua [PORT [HOST]]        and then, for each client:   nc 127.0.0.1 7000
local fs = require "lull.fs"
local lull = require "lull"
local net = require "lull.net"
local signal = require "lull.signal"

local LONGEST_LINE = 4096
local BACKLOG = 256 -- the lines that may wait for one client
local GRACE = 3 -- the seconds that a leaving client has to take them

local host, port = arg[2] or "127.0.0.1", math.tointeger(tonumber(arg[1] or 7000))
if not port or port < 0 or port > 65535 then
  io.stderr:write "usage: lull chat_server.lua [PORT [HOST]]\n"
  os.exit(2)
end

-- Each member's stream, and the queue of the lines that it has yet to be sent.
---@type table<lull.Stream, lull.Queue>
local room = {}

local function dismiss(stream)
  if room[stream] then room[stream]:close() end
  room[stream] = nil
end

-- Never waits. Aborting a stream fails the read and the write that wait on it.
local function broadcast(line, speaker)
  for stream, outbox in pairs(room) do
    if stream ~= speaker and not outbox:try_put(line .. "\n") then
      dismiss(stream)
      stream:abort()
    end
  end
end

-- All the lines that have gathered leave in one write.
local function deliver(outbox, stream)
  for lines in lull.batches(outbox, BACKLOG, 0) do
    if not stream:write(table.concat(lines)) then return end
  end
  stream:shutdown()
end

local function relay(stream, name)
  broadcast(("* %s joined"):format(name))
  while true do
    local line = stream:read_line(LONGEST_LINE)
    if not line then break end
    broadcast(name .. ": " .. line, stream)
    lull.sleep(0) -- a pasted page must not fill the outboxes before they get a turn
  end
  local was_evicted = not room[stream]
  dismiss(stream)
  broadcast(("* %s %s"):format(name, was_evicted and "was too slow" or "left"))
end

local is_open = true

local function attend(stream)
  local name = stream:read_line(LONGEST_LINE)
  if not (name and is_open) then return end
  room[stream] = lull.queue(BACKLOG)
  lull.group(function(group)
    local delivery = group:spawn(deliver, room[stream], stream)
    relay(stream, name)
    if not lull.within(GRACE, delivery.await, delivery) then stream:abort() end
  end)
end

local signals <close> = assert(signal.open("SIGTERM", "SIGINT"))
local listener <close> = assert(net.listen(host, port))
local server = lull.spawn(listener.serve, listener, attend)
fs.stdout:write("listening on port ", listener.port, "\n")

signals:wait()
signals:close() -- from here on, a signal cancels everything
listener:close()
is_open = false
broadcast "* the server is shutting down"
for stream in pairs(room) do
  dismiss(stream)
end
if not lull.within(GRACE, server.await, server) then server:cancel() end
