-- What the specs of streams and sockets share. Everything is on loopback.
local command = require "spec.support.command"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"

local sockets = {}

sockets.HOST = "127.0.0.1"

-- More than the system buffers for a connection, so writing it has to wait for the reader.
sockets.FLOOD = ("0123456789abcde\n"):rep(1024 * 1024)

local function has_ipv6()
  local file <close> = io.open "/proc/net/if_inet6"
  return file ~= nil and file:read("a"):find(("0"):rep(31) .. "1 ") ~= nil
end

sockets.has_ipv6 = has_ipv6()

function sockets.listen(options)
  return assert(net.listen(sockets.HOST, 0, options))
end

function sockets.connect(port, options)
  return assert(net.connect(sockets.HOST, port, options))
end

-- The two ends of a TCP connection.
function sockets.pair()
  local listener <close> = sockets.listen()
  return sockets.connect(listener.port), assert(listener:accept())
end

-- Each gives the two ends of a connection. TLS needs `made`, from spec/support/certificates.lua.
sockets.transports = {
  TCP = sockets.pair,
  ["a Unix socket"] = function()
    local folder <close> = command.folder()
    local listener <close> = assert(net.listen_unix(folder / "socket"))
    return assert(net.connect_unix(folder / "socket")), assert(listener:accept())
  end,
  TLS = function(made)
    local listener <close> = sockets.listen { tls = made.server }
    local connecting = lull.spawn(sockets.connect, listener.port, { tls = { ca = made.ca } })
    local accepted = assert(listener:accept())
    assert(accepted:write "")
    return connecting:await(), accepted
  end,
}

-- A port on which nothing listens.
function sockets.free_port()
  local listener <close> = sockets.listen()
  return listener.port
end

function sockets.echo(stream)
  repeat
    local data = stream:read()
  until not (data and stream:write(data))
end

-- Serves in a task, which has ended once the result is closed.
function sockets.serve(listener, handler)
  local task = lull.spawn(listener.serve, listener, handler)
  return setmetatable({ port = listener.port, task = task }, {
    __close = function()
      task:cancel()
      pcall(task.await, task)
      listener:close()
    end,
  })
end

-- Starts `fn(...)` in a task, and returns that once it is in its first wait.
function sockets.begin(fn, ...)
  local task = lull.spawn(fn, ...)
  lull.sleep(0)
  assert(not task:done(), "the call did not wait")
  return task
end

function sockets.descriptors()
  local count = 0
  for _ in require("lfs").dir "/proc/self/fd" do
    count = count + 1
  end
  return count
end

-- Starts a Python program, with pipes to and from it, `socket`, `sys` and these arguments.
function sockets.python(source, ...)
  local words = { "python3", "-u", "-c", "import socket, sys\n" .. source, ... }
  return assert(process.spawn(words, { stdin = "pipe", stdout = "pipe" }))
end

-- A peer whose backlog is full, so that connecting to it gets no answer; and its port.
function sockets.deaf_peer(host, port)
  local peer = sockets.python(
    [[
listener = socket.create_server((sys.argv[1], int(sys.argv[2])), backlog=0)
first = socket.create_connection(listener.getsockname())
print(listener.getsockname()[1])
sys.stdin.read()]],
    host,
    port
  )
  return peer, tonumber(peer.stdout:read_line())
end

return sockets
