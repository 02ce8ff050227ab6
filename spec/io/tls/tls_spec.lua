local calls = require "spec.support.calls"
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local skip = require "spec.support.skip"
local sockets = require "spec.support.sockets"
local storage = require "spec.support.storage"

local begin, connect, listen, HOST = sockets.begin, sockets.connect, sockets.listen, sockets.HOST
local cancel, fails, refuses, LARGE = calls.cancel, calls.fails, calls.refuses, storage.LARGE

describe("TLS", function()
  local made, trusting

  setup(function()
    made = certificates.make()
    trusting = { tls = { ca = made.ca } }
  end)

  teardown(function()
    made:close()
  end)

  local function echo_server(identity)
    return sockets.serve(listen { tls = identity }, sockets.echo)
  end

  local function assert_echoes(stream, message)
    local _ <close> = assert(stream, message)
    stream:write "hello\n"
    assert.equal("hello", stream:read_line())
  end

  -- Accepts one connection and gives what reading all of it gives.
  local function read_one(listener)
    local stream <close> = assert(listener:accept())
    return stream:read_all()
  end

  -- A Python server, which runs `source` with its one `connection`; and its port.
  local function python_server(source)
    local peer = sockets.python([[
import os, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1], sys.argv[2])
context.sni_callback = lambda _, name, __: print(name)
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1])
connection = context.wrap_socket(listener.accept()[0], True, suppress_ragged_eofs=False)
]] .. source, made.server.cert, made.server.key)
    return peer, tonumber(peer.stdout:read_line())
  end

  for _, version in ipairs { "-tls1_2", "-tls1_3" } do
    it("is a client of openssl s_server " .. version, function()
      local words = { "openssl", "s_server", version, "-accept", HOST .. ":0", "-rev" }
      table.move({ "-cert", made.server.cert, "-key", made.server.key }, 1, 4, #words + 1, words)
      local peer <close> = assert(process.spawn(words, { stdout = "pipe", stderr = "null" }))
      local port
      repeat
        port = assert(peer.stdout:read_line()):match "^ACCEPT .*:(%d+)$"
      until port
      local stream <close> = assert(net.connect("localhost", tonumber(port), trusting))
      stream:write("stre", "ssed\n")
      assert.equal("desserts", stream:read_line())
    end)

    it("is a server for openssl s_client " .. version, function()
      local server <close> = sockets.serve(listen { tls = made.server }, function(stream)
        stream:write(stream:read_line(), LARGE)
      end)
      local words = { "openssl", "s_client", version, "-quiet", "-verify_return_error" }
      table.move({ "-CAfile", made.ca, HOST .. ":" .. server.port }, 1, 3, #words + 1, words)
      local result = assert(process.run(words, { stdin = "first\n" }))
      assert.equal(0, result.code, result.stderr)
      assert.is_true(result.stdout == "first" .. LARGE)
    end)
  end

  it("is a server for curl", function()
    local server <close> = sockets.serve(listen { tls = made.server }, function(stream)
      repeat
        local line = assert(stream:read_line())
      until line == ""
      stream:write "HTTP/1.0 200 OK\r\n\r\nsecret"
    end)
    local url = "https://localhost:" .. server.port
    local result = process.run { "curl", "-sS", "--noproxy", "*", "--cacert", made.ca, url }
    assert.same({ code = 0, stdout = "secret", stderr = "" }, result)
  end)

  skip.without("ipv6", sockets.has_ipv6)("works over IPv6", function()
    local listener = assert(net.listen("::1", 0, { tls = made.server }))
    local server <close> = sockets.serve(listener, sockets.echo)
    assert_echoes(net.connect("::1", server.port, trusting))
  end)

  it("tells the server a name, but not an address", function()
    for host, told in pairs { localhost = "localhost", [HOST] = "None" } do
      local peer <close>, port = python_server "sys.stdin.read()"
      local _ <close> = assert(net.connect(host, port, trusting))
      assert.equal(told, peer.stdout:read_line())
    end
  end)

  it("says that it closes, whatever it has just written", function()
    for _, size in ipairs { 1, 1024 * 1024 - 1000, 1024 * 1024 } do
      local listener <close> = listen { tls = made.server }
      local peer <close> = sockets.python(
        [[
import ssl
context = ssl.create_default_context(cafile=sys.argv[1])
context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
plain = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
connection = context.wrap_socket(plain, server_hostname="localhost", suppress_ragged_eofs=False)
print(len(connection.makefile("rb").read()))]],
        made.ca,
        listener.port
      )
      local stream = assert(listener:accept())
      assert.is_true(stream:write "")
      assert.is_true(stream:write(("x"):rep(size)))
      assert.is_true(stream:close())
      assert.equal(tostring(size), peer.stdout:read_line())
    end
  end)

  it("ends a reply of the HTTP server whole, when that has used up its turn", function()
    local listener <close> = listen { tls = made.server }
    local body = ("x"):rep(1024 * 1024)
    local server = lull.spawn(require("lull.http").serve, listener, function()
      return 200, body
    end)
    local stream <close> = connect(listener.port, trusting)
    stream:write "GET / HTTP/1.0\r\n\r\n"
    assert.is_true(assert(stream:read_all()):match "\r\n\r\n(.*)" == body)
    listener:close()
    server:await()
  end)

  it("takes a close without notice for the end of input", function()
    local _ <close>, port = python_server 'connection.sendall(b"all")'
    local stream <close> = connect(port, trusting)
    assert.equal("all", stream:read_all())
  end)

  it("fails when the peer leaves in the middle of a record", function()
    local _ <close>, port = python_server [[os.write(connection.fileno(), b"\x17\3\3\0\x40half")]]
    local stream <close> = connect(port, trusting)
    fails("ETLS", "the peer left halfway", stream:read_all())
  end)

  for kind, fault in pairs {
    wrong_host = "certificate is for another host name",
    expired = "certificate has expired",
    untrusted = "certificate is untrusted",
  } do
    it("says that a " .. fault .. ", and tells the server", function()
      local listener <close> = listen { tls = made[kind] }
      for _, host in ipairs { "localhost", HOST } do
        local reader = begin(read_one, listener)
        local stream, message, code = net.connect(host, listener.port, trusting)
        fails("ECERT", fault, stream, message, code)
        assert.matches(host .. ":" .. listener.port, message, 1, true)
        fails("ETLS", "alert", reader:await())
      end
    end)
  end

  it("trusts the system's authorities by default", function()
    local server <close> = echo_server(made.server)
    fails("ECERT", "untrusted", net.connect(HOST, server.port, { tls = true }))
    local source = 'assert(require("lull.net").connect("localhost", %d, { tls = true }))'
    local words = { command.lull, "-e", source:format(server.port) }
    local result = assert(process.run(words, { env = { SSL_CERT_FILE = made.ca } }))
    assert.equal(0, result.code, result.stderr)
  end)

  it("requires a client's certificate when the server has authorities", function()
    local identity = { ca = made.ca, cert = made.server.cert, key = made.server.key }
    local listener <close> = listen { tls = identity }
    local function visit(client)
      local tls = { ca = made.ca, cert = client.cert, key = client.key }
      local reader = begin(read_one, listener)
      local stream <close> = connect(listener.port, { tls = tls })
      stream:write "let me in"
      stream:shutdown()
      return reader:await()
    end
    assert.equal("let me in", visit(made.client))
    fails("ETLS", "did not return a certificate", visit {})
    fails("ECERT", "untrusted", visit(made.untrusted))
  end)

  it("takes a certificate and its key from one file, with CRLF and a BOM", function()
    local folder <close> = command.folder()
    local function save(name, text)
      command.write_file(folder / name, "\u{FEFF}" .. text:gsub("\n", "\r\n"))
      return folder / name
    end
    local both = command.read_file(made.server.cert) .. command.read_file(made.server.key)
    local server <close> = echo_server { cert = save("мой ключ.pem", both) }
    local ca = save("ca.pem", command.read_file(made.ca))
    assert_echoes(net.connect(HOST, server.port, { tls = { ca = ca } }))
  end)

  it("names the file that is absent or wrong", function()
    local function listen_with(cert, key)
      return net.listen(HOST, 0, { tls = { cert = cert, key = key } })
    end
    local server, absent = made.server, made.ca .. ".absent"
    fails("ENOENT", absent, listen_with(absent))
    fails("ENOENT", absent, listen_with(server.cert, absent))
    fails("ETLS", server.key .. ": expected a certificate", listen_with(server.key, server.key))
    fails("ETLS", made.client.key .. ": expected", listen_with(server.cert, made.client.key))
    local port = sockets.free_port()
    fails("ENOENT", absent, net.connect(HOST, port, { tls = { ca = absent } }))
    fails("ETLS", server.key, net.connect(HOST, port, { tls = { ca = server.key } }))
  end)

  it("does not ask for the passphrase of a key", function()
    local locked = made.server.key .. ".locked"
    storage.shell("openssl pkey -in %s -aes128 -passout pass:word -out %s", made.server.key, locked)
    local tls = { cert = made.server.cert, key = locked }
    fails("ETLS", "no passphrase", net.listen(HOST, 0, { tls = tls }))
  end)

  it("fails against a server that speaks no TLS, or leaves", function()
    for answer, fault in pairs { ["220 mail\r\n"] = "wrong version", [""] = "the peer left" } do
      local server <close> = sockets.serve(listen(), function(stream)
        stream:read()
        stream:write(answer)
      end)
      fails("ETLS", fault, net.connect(HOST, server.port, trusting))
    end
  end)

  it("serves others while one client is silent and another speaks no TLS", function()
    local server <close> = echo_server(made.server)
    local _ <close> = connect(server.port)
    local plain <close> = connect(server.port)
    plain:write "GET / HTTP/1.0\r\n\r\n"
    assert.is_nil((plain:read_all() or ""):find "GET")
    assert_echoes(net.connect(HOST, server.port, trusting))
  end)

  it("can be cancelled while it reads its files", function()
    cancel(net.listen, HOST, 0, { tls = made.server })
    cancel(net.connect, HOST, sockets.free_port(), trusting)
  end)

  it("closes a connection whose handshake is cancelled", function()
    local listener <close> = listen()
    local connecting = begin(net.connect, HOST, listener.port, trusting)
    local accepted <close> = assert(listener:accept())
    assert.equal("\x16", accepted:read():sub(1, 1))
    connecting:cancel()
    fails("ECONNRESET", HOST, accepted:read_all())
    assert.equal("cancelled", lull.kind(core.raised(connecting.await, connecting)))
  end)

  it("sends a write that was cancelled before the handshake", function()
    local listener <close> = listen { tls = made.server }
    local connecting = begin(connect, listener.port, trusting)
    local accepted <close> = assert(listener:accept())
    cancel(accepted.write, accepted, "early\n")
    local client <close> = connecting:await()
    assert.equal("early", client:read_line())
  end)

  it("lets os.exit end the program while a certificate is still being read", function()
    local folder <close> = command.folder()
    local source = [[
      lull.spawn(require("lull.net").listen, "127.0.0.1", 0, { tls = { cert = path } })
      local _ = assert(fs.open(path, "w")) -- returns once the other end is open
      io.write "flushed"
      os.exit(3)]]
    local result = storage.script(folder / "fifo", 'mkfifo "$FILE";', source)
    assert.same({ code = 3, stdout = "flushed", stderr = "" }, result)
  end)

  it("refuses misuse", function()
    refuses("needs 'cert'", net.listen, HOST, 0, { tls = true })
    refuses("option 'key' needs 'cert'", net.connect, HOST, 1, { tls = { key = "key" } })
    refuses("unknown option 'verify'", net.connect, HOST, 1, { tls = { verify = false } })
    refuses("option 'tls'", net.connect, HOST, 1, { tls = "yes" })
  end)
end)
