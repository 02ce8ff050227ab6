local calls = require "spec.support.calls"
local command = require "spec.support.command"
local core = require "spec.support.core"
local fs = require "lull.fs"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local skip = require "spec.support.skip"
local sockets = require "spec.support.sockets"

local begin, connect, listen, HOST = sockets.begin, sockets.connect, sockets.listen, sockets.HOST
local cancel, fails, refuses = calls.cancel, calls.fails, calls.refuses

local it_with_ipv6 = skip.without("ipv6", sockets.has_ipv6)

local function ask(stream, line)
  assert(stream:write(line, "\n"))
  return stream:read_line()
end

describe("lull.net", function()
  describe("resolve", function()
    it("gives the addresses of a name, each once", function()
      local seen = {}
      for _, address in ipairs(assert(net.resolve "localhost")) do
        assert.is_nil(seen[address])
        seen[address] = true
      end
      assert.is_true(seen[HOST])
    end)

    it("gives an address as it is", function()
      assert.same({ "127.0.0.2" }, net.resolve "127.0.0.2")
      assert.same({ "::1" }, net.resolve "::1")
    end)

    it("fails for what cannot be a name", function()
      fails("EAI_NONAME", "empty", net.resolve "")
      fails("ENAMETOOLONG", "aaa", net.resolve(("a"):rep(300)))
      fails("EAI_NONAME", "empty", net.connect("", 1))
      fails("EAI_NONAME", "empty", net.listen("", 0))
    end)

    it("can be cancelled, also under connect and listen", function()
      cancel(net.resolve, "localhost")
      cancel(net.connect, "localhost", sockets.free_port())
      cancel(net.listen, "localhost", 0)
    end)
  end)

  for host, it in pairs { [HOST] = it, ["::1"] = it_with_ipv6 } do
    local shown = host == HOST and host or "[::1]"

    it("connects and accepts on " .. host, function()
      local listener <close> = assert(net.listen(host, 0))
      local client <close> = assert(net.connect(host, listener.port))
      local accepted <close> = assert(listener:accept())
      assert.same({ host, listener.port }, { client:peer() })
      assert.equal(host, (accepted:peer()))
      assert.equal(("lull.Listener (%s:%d)"):format(shown, listener.port), tostring(listener))
      assert.equal(("lull.Stream (%s:%d)"):format(shown, listener.port), tostring(client))
    end)

    it("serves curl on " .. host, function()
      local server <close> = sockets.serve(assert(net.listen(host, 0)), function(stream)
        repeat
          local line = assert(stream:read_line())
        until line == ""
        stream:write("HTTP/1.0 200 OK\r\n\r\n", (select(2, stream:peer())))
      end)
      local url = ("http://%s:%d/"):format(shown, server.port)
      local result = process.run { "curl", "-gsS", "--noproxy", "*", "-w", " %{local_port}", url }
      assert.matches("^(%d+) %1$", result.stdout)
    end)

    it("names the address that refuses or is taken on " .. host, function()
      local listener = assert(net.listen(host, 0))
      local name = shown .. ":" .. listener.port
      fails("EADDRINUSE", name, net.listen(host, listener.port))
      listener:close()
      fails("ECONNREFUSED", name, net.connect(host, listener.port))
    end)
  end

  describe("connect", function()
    local resolve = net.resolve

    after_each(function()
      net.resolve = resolve
    end)

    -- Few machines give any name more than one address on loopback.
    local function give_localhost(addresses)
      function net.resolve(host)
        return host == "localhost" and addresses or resolve(host)
      end
    end

    it("talks to Python", function()
      local peer <close> = sockets.python [[
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1])
connection, _ = listener.accept()
connection.sendall(connection.makefile("rb").read().upper())]]
      local stream <close> = connect(tonumber(peer.stdout:read_line()))
      stream:write "quiet"
      stream:shutdown()
      assert.equal("QUIET", stream:read_all())
    end)

    it("reaches each address of localhost", function()
      for _, address in ipairs(net.resolve "localhost") do
        if sockets.has_ipv6 or not address:find ":" then
          local listener <close> = assert(net.listen(address, 0))
          local stream <close> = assert(net.connect("localhost", listener.port))
          assert.equal(address, (stream:peer()))
        end
      end
    end)

    it("goes on to the next address when one refuses", function()
      local listener <close> = listen()
      give_localhost { "::1", "127.0.0.2", HOST }
      local stream <close> = assert(net.connect("localhost", listener.port))
      assert.equal(HOST, (stream:peer()))
    end)

    it("goes on when one is silent, and gives that one up", function()
      local listener <close> = listen()
      local _ <close> = sockets.deaf_peer("127.0.0.2", listener.port)
      give_localhost { "127.0.0.2", HOST }
      local before = sockets.descriptors()
      local stream <close> = assert(net.connect("localhost", listener.port))
      assert.equal(HOST, (stream:peer()))
      assert.equal(before + 1, sockets.descriptors())
    end)

    it("names the host when every address refuses", function()
      give_localhost { HOST, "127.0.0.2" }
      local port = sockets.free_port()
      fails("ECONNREFUSED", "localhost:" .. port, net.connect("localhost", port))
    end)

    it("can be cancelled or timed out, and leaves no socket", function()
      local _ <close>, port = sockets.deaf_peer(HOST, 0)
      give_localhost { HOST, HOST }
      local before = sockets.descriptors()
      cancel(net.connect, HOST, port)
      local problem = core.raised(lull.timeout, 0.01, net.connect, "localhost", port)
      assert.equal("timeout", lull.kind(problem))
      assert.equal(before, sockets.descriptors())
    end)
  end)

  describe("a listener", function()
    it("takes IPv4 for a name", function()
      local listener <close> = assert(net.listen("localhost", 0))
      assert.matches(HOST, tostring(listener), 1, true)
    end)

    it_with_ipv6("shows an IPv4 peer of an IPv6 socket as IPv4", function()
      local listener <close> = assert(net.listen("::ffff:127.0.0.1", 0))
      local _ <close> = connect(listener.port)
      local accepted <close> = assert(listener:accept())
      assert.equal(HOST, (accepted:peer()))
    end)

    it("can have a port again while old connections linger", function()
      local client, accepted = sockets.pair()
      local _, port = client:peer()
      accepted:close()
      client:read_all()
      client:close()
      local listener <close> = assert(net.listen(HOST, port))
      assert.equal(port, listener.port)
    end)

    it("shares its port with others that ask for that", function()
      local first <close> = listen { reuse_port = true }
      fails("EADDRINUSE", HOST, net.listen(HOST, first.port))
      local second <close> = assert(net.listen(HOST, first.port, { reuse_port = true }))
      local served = {}
      for _ = 1, 40 do
        local _ <close> = connect(first.port)
        local listener, stream = lull.select(first, second)
        served[listener] = stream:close()
      end
      assert.is_true(served[first] and served[second])
    end)

    it("can be made of an inherited descriptor, if that is listening", function()
      local peer <close> = sockets.python(
        [[
import subprocess
listener, unbound = socket.create_server(("127.0.0.1", 0)), socket.socket()
print(listener.getsockname()[1])
numbers = (listener.fileno(), unbound.fileno())
subprocess.run([sys.argv[1], "-e", sys.argv[2] % numbers], pass_fds=numbers)]],
        command.lull,
        [[
          local net, given, unbound = require "lull.net", %d, %d
          local listener = assert(net.listen_descriptor(given))
          local stream <close> = assert(listener:accept())
          stream:write(listener.port)
          for _, number in ipairs { given, unbound, 1, 999 } do
            stream:write(" ", (select(3, net.listen_descriptor(number))))
          end]]
      )
      local port = peer.stdout:read_line()
      local stream <close> = connect(tonumber(port))
      assert.equal(port .. " EBUSY EINVAL ENOTSOCK EBADF", stream:read_all())
      refuses("bad argument #1 to 'listen_descriptor'", net.listen_descriptor, -1)
    end)

    it("loses no connection to a cancelled accept", function()
      local listener <close> = listen()
      cancel(listener.accept, listener)
      local client <close> = connect(listener.port)
      local accepted <close> = assert(listener:accept())
      client:write "here\n"
      assert.equal("here", accepted:read_line())
    end)

    it("gives one connection to one of those that wait, and fails the rest on close", function()
      local listener = listen()
      local first, second = begin(listener.accept, listener), begin(listener.accept, listener)
      local _ <close> = connect(listener.port)
      assert.is_true(first:await():close())
      assert.is_true(listener:close())
      fails("EBADF", "the listener is closed", second:await())
      fails("EBADF", HOST, listener:accept())
      assert.is_true(listener:close())
    end)
  end)

  describe("serve", function()
    it("serves many connections at once", function()
      local server <close> = sockets.serve(listen(), sockets.echo)
      local clients = {}
      for index = 1, 200 do
        clients[index] = connect(server.port)
      end
      for index = #clients, 1, -1 do
        local client <close> = clients[index]
        assert.equal(tostring(index), ask(client, index))
      end
    end)

    it("closes a connection when its handler ends", function()
      local server <close> = sockets.serve(listen(), function(stream)
        stream:write "all"
      end)
      local client <close> = connect(server.port)
      assert.equal("all", client:read_all())
    end)

    it("returns when the listener is closed and the handlers have ended", function()
      local listener = listen()
      local server <close> = sockets.serve(listener, sockets.echo)
      local client = connect(server.port)
      assert.equal("before", ask(client, "before"))
      listener:close()
      fails("ECONNREFUSED", HOST, net.connect(HOST, server.port))
      assert.equal("after", ask(client, "after"))
      assert.is_false(server.task:done())
      client:close()
      assert.is_true(server.task:await())
    end)

    it("cancels the handlers when it is cancelled, and leaves the listener open", function()
      local listener = listen()
      local server <close> = sockets.serve(listener, sockets.echo)
      local client <close> = connect(server.port)
      assert.equal("hello", ask(client, "hello"))
      server.task:cancel()
      assert.equal("", client:read_all())
      assert.equal("cancelled", lull.kind(core.raised(server.task.await, server.task)))
      assert.is_true(connect(server.port):close())
    end)

    it("closes a connection whose handler is cancelled before it starts", function()
      local listener <close> = listen()
      local client <close> = connect(listener.port)
      cancel(listener.serve, listener, error)
      assert.equal("", client:read_all())
    end)

    it("prints a handler's error with its stack, and goes on", function()
      local result = command.script [[
        local net = require "lull.net"
        local listener = assert(net.listen("127.0.0.1", 0))
        lull.spawn(listener.serve, listener, function(stream)
          stream:write(assert(tonumber(stream:read_line()), "no number") * 2)
        end)
        local calm <close> = assert(net.connect("127.0.0.1", listener.port))
        local rude <close> = assert(net.connect("127.0.0.1", listener.port))
        rude:write "zero\n"
        print(rude:read_all())
        calm:write "1\n"
        print(calm:read_all())
        listener:close()]]
      assert.same({ 0, "\n2\n" }, { result.code, result.stdout })
      assert.matches("script.lua:4: no number", result.stderr, 1, true)
      assert.matches("connection 127.0.0.1:%d+", result.stderr)
    end)
  end)

  describe("a Unix socket", function()
    local folder, path

    before_each(function()
      folder = command.folder()
      path = folder / "мой сокет"
    end)

    after_each(function()
      local _ <close> = folder
    end)

    it("serves Python, and removes its file on close", function()
      local listener = assert(net.listen_unix(path))
      local _ <close> = sockets.serve(listener, sockets.echo)
      assert.is_nil(listener.port)
      local peer <close> = sockets.python(
        [[
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
client.sendall(b"x")
print(client.recv(1).decode())]],
        path
      )
      assert.equal("x", peer.stdout:read_line())
      listener:close()
      fails("ENOENT", path, net.connect_unix(path))
    end)

    it("has a path for a peer", function()
      local listener <close> = assert(net.listen_unix(path))
      local client <close> = assert(net.connect_unix(path))
      local accepted <close> = assert(listener:accept())
      assert.same({ path }, { client:peer() })
      assert.same({ "" }, { accepted:peer() })
    end)

    it("replaces the socket of a server that has died", function()
      local peer <close> = sockets.python("socket.socket(socket.AF_UNIX).bind(sys.argv[1])", path)
      peer:wait()
      fails("ECONNREFUSED", path, net.connect_unix(path))
      local _ <close> = assert(net.listen_unix(path))
      assert.is_true(net.connect_unix(path):close())
    end)

    it("leaves a live server undisturbed", function()
      local listener <close> = assert(net.listen_unix(path))
      fails("EADDRINUSE", path, net.listen_unix(path))
      cancel(listener.accept, listener)
      assert.is_true(net.connect_unix(path):close())
    end)

    it("neither replaces nor removes another file", function()
      local listener = assert(net.listen_unix(path))
      command.write_file(folder / "new", "mine")
      assert(fs.rename(folder / "new", path))
      listener:close()
      fails("EADDRINUSE", path, net.listen_unix(path))
      assert.equal("mine", fs.read(path))
    end)

    it("fails for a path that cannot be used", function()
      local long = folder / ("x"):rep(200)
      fails("ENAMETOOLONG", long, net.listen_unix(long))
      fails("ENAMETOOLONG", long, net.connect_unix(long))
      fails("ENOENT", "absent", net.listen_unix(folder / "absent/socket"))
    end)

    it("waits while the backlog is full, and can be cancelled", function()
      local peer <close> = sockets.python(
        [[
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
listener.listen(0)
print()
sys.stdin.readline()
listener.accept()
sys.stdin.read()]],
        path
      )
      peer.stdout:read_line()
      local _ <close> = assert(net.connect_unix(path))
      cancel(net.connect_unix, path)
      local second = begin(net.connect_unix, path)
      peer.stdin:write "\n"
      assert.is_true(second:await():close())
    end)
  end)

  it("refuses misuse", function()
    local listener <close> = listen()
    refuses("bad argument #1 to 'connect' (string expected, got nil)", net.connect)
    refuses("bad argument #2 to 'connect' (integer expected, got string)", net.connect, HOST, "80")
    refuses("port from 0 to 65535 expected, got 65536", net.listen, HOST, 65536)
    refuses("unknown option 'ssl'", net.connect, HOST, listener.port, { ssl = true })
    refuses("NUL", net.connect, "localhost\0", listener.port)
    refuses("NUL", net.listen_unix, "a\0b")
    refuses("bad argument #1 to 'connect_unix'", net.connect_unix, {})
    refuses("bad argument #1 to 'resolve'", net.resolve)
    refuses("bad argument #1 to 'serve' (function expected", listener.serve, listener)
    refuses("lull.Listener expected", listener.serve, print)
    refuses("lull.Listener expected", listener.accept)
  end)

  it("says so when it is used outside any task", function()
    local result = command.plain_script 'require("lull.net").listen("127.0.0.1", 0)'
    assert.matches("script.lua:1: .*'listen'.*outside", result.stderr)
  end)
end)
