-- A program for `--simulate` that uses every protocol and every fault, and prints all that it sees.
-- Its arguments are the paths of an authority, a certificate and a key.
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local sim = require "lull.sim"
local websocket = require "lull.websocket"

local ca, cert, key = ...

local function say(...)
  print(lull.time(), ...)
end

local function handle(request)
  if request.path ~= "/socket" then return 200, ("x"):rep(70000), { a = "1", b = "2", c = "3" } end
  return websocket.accept(request, function(socket)
    for text in socket:messages() do
      socket:send(text)
    end
  end)
end

sim.host("web", function()
  local secure = assert(net.listen("0.0.0.0", 443, { tls = { cert = cert, key = key } }))
  lull.spawn(http.serve, secure, handle)
  http.serve(assert(net.listen("0.0.0.0", 80)), handle)
end)

local echo = sim.host("echo", function()
  local udp <close> = assert(net.udp("0.0.0.0", 7))
  local listener <close> = assert(net.listen("0.0.0.0", 7))
  lull.spawn(listener.serve, listener, function(stream)
    for line in stream:lines() do
      stream:write(line, "\n")
    end
  end)
  while true do
    udp:send(udp:receive())
  end
end)

local function use_http()
  for _ = 1, 2 do
    local response = assert(http.get "http://web/")
    say(#response.body, response.headers.date)
  end
end

local function use_tls()
  local options = { tls = { cert = cert, key = key } }
  local listener <close> = assert(net.listen("127.0.0.1", 443, options))
  lull.spawn({ daemon = true }, http.serve, listener, handle)
  say(#assert(http.get("https://localhost/", { tls = { ca = ca } })).body)
  local stream <close> = assert(net.connect("localhost", 443, { tls = { ca = ca } }))
  stream:write "GET / HTTP/1.0\r\n\r\n"
  say(#assert(stream:read_all()))
end

local function use_websocket()
  local socket <close> = assert(websocket.connect "ws://web/socket")
  socket:send "hello"
  say(socket:receive())
end

local function use_tcp()
  local stream <close> = assert(net.connect("web", 80))
  stream:write "GET / HTTP/1.0\r\n\r\n"
  repeat
    local data = stream:read()
    say(data and #data, data and data:sub(1, 150))
  until not data
end

local function meet_faults()
  sim.link("localhost", "echo", { latency = { 0.01, 0.1 }, loss = 0.2 })
  local udp <close> = assert(net.udp("0.0.0.0", 0))
  for index = 1, 5 do
    udp:send(index, "echo", 7)
    say(udp.port, lull.within(1, udp.receive, udp))
  end
  local stream <close> = assert(net.connect("echo", 7))
  sim.partition("localhost", "echo")
  stream:write "held\n"
  lull.sleep(10)
  sim.heal("localhost", "echo")
  say(stream:read_line())
  echo:restart()
  say(stream:read_line())
end

lull.gather(use_http, use_http, use_tls, use_websocket, use_tcp, meet_faults)
