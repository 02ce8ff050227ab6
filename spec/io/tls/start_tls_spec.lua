local calls = require "spec.support.calls"
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local sockets = require "spec.support.sockets"

local begin, FLOOD = sockets.begin, sockets.FLOOD
local cancel, fails, refuses = calls.cancel, calls.fails, calls.refuses

describe("start_tls", function()
  local made, client, server

  setup(function()
    made = certificates.make()
  end)

  teardown(function()
    made:close()
  end)

  before_each(function()
    client, server = sockets.pair()
  end)

  after_each(function()
    client:abort()
    server:abort()
  end)

  -- Starts the server's side in a task.
  local function accept(options)
    options = options or {}
    options.server, options.cert, options.key = true, made.server.cert, made.server.key
    return begin(server.start_tls, server, options)
  end

  it(
    "upgrades both sides after plain bytes, and verifies the host that was connected to",
    function()
      client:write "STARTTLS\n"
      assert.equal("STARTTLS", server:read_line())
      local accepting = accept()
      assert.same({ client }, { client:start_tls { ca = made.ca } })
      assert.equal(server, accepting:await())
      client:write "secret\n"
      assert.equal("secret", server:read_line())
      refuses("has TLS already", client.start_tls, client, { ca = made.ca })
    end
  )

  it("verifies the authority", function()
    local accepting = accept()
    fails("ECERT", "untrusted", client:start_tls())
    fails("ETLS", "alert", accepting:await())
    fails("EBADF", "closed", client:write "not in the clear")
  end)

  it("verifies `host`", function()
    local accepting = accept()
    fails("ECERT", "another host name", client:start_tls { ca = made.ca, host = "elsewhere.test" })
    accepting:await()
  end)

  it("has a server with `ca` require a certificate", function()
    local accepting = accept { ca = made.ca }
    client:start_tls { ca = made.ca }
    fails("ETLS", "did not return a certificate", accepting:await())
  end)

  it("gives both sides the server's best protocol among the client's", function()
    local accepting = accept { alpn = { "h3", "h2", "http/1.1" } }
    assert.equal("h2", select(2, client:start_tls { ca = made.ca, alpn = { "http/1.1", "h2" } }))
    assert.equal("h2", select(2, accepting:await()))
  end)

  it("fails when the sides share no protocol", function()
    local accepting = accept { alpn = { "h2" } }
    fails("ETLS", "no application protocol", client:start_tls { ca = made.ca, alpn = { "imap" } })
    fails("ETLS", "no application protocol", accepting:await())
  end)

  it("gives no protocol when only one side has any", function()
    local accepting = accept()
    assert.same({ client }, { client:start_tls { ca = made.ca, alpn = { "h2" } } })
    accepting:await()
  end)

  it("is a client of Python, with a name and ALPN", function()
    local peer <close> = sockets.python(
      [[
import ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1], sys.argv[2])
context.set_alpn_protocols(["smtp"])
context.sni_callback = lambda _, name, __: print(name)
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1])
plain = listener.accept()[0]
plain.sendall(b"220 go ahead\r\n")
context.wrap_socket(plain, True).sendall(b"250 secure\r\n")]],
      made.server.cert,
      made.server.key
    )
    local stream <close> = assert(net.connect("localhost", tonumber(peer.stdout:read_line())))
    assert.equal("220 go ahead", stream:read_line())
    assert.same({ stream, "smtp" }, { stream:start_tls { ca = made.ca, alpn = { "smtp" } } })
    assert.equal("250 secure", stream:read_line())
    assert.equal("localhost", peer.stdout:read_line())
  end)

  it("fails over plain bytes that were read ahead, and changes nothing", function()
    server:write "go ahead\ninjected\n"
    client:read_line()
    fails("ETLS", "9 plain bytes unread", client:start_tls { ca = made.ca })
    assert.equal("injected", client:read_line())
  end)

  it("lets a plain write before it leave in the clear", function()
    cancel(client.write, client, FLOOD)
    local starting = begin(client.start_tls, client, { ca = made.ca })
    assert.is_true(server:read_exactly(#FLOOD + 1) == FLOOD .. "\x16")
    server:abort()
    assert.is_nil((starting:await()))
  end)

  for how, upset in pairs {
    ["is cancelled"] = function(task)
      task:cancel()
    end,
    ["meets a close"] = function()
      assert.is_true(client:close())
    end,
  } do
    it("ends the connection if its handshake " .. how, function()
      local starting = begin(client.start_tls, client, { ca = made.ca })
      assert(server:read())
      upset(starting)
      local ended, result = lull.try(starting.await, starting)
      assert.is_true(not ended or result == nil)
      fails("EBADF", "closed", client:write "x")
    end)
  end

  it("works on a Unix socket, given a host", function()
    client, server = sockets.transports["a Unix socket"]()
    refuses("option 'host' is needed", client.start_tls, client, { ca = made.ca })
    local accepting = accept()
    assert.equal(client, client:start_tls { ca = made.ca, host = "localhost" })
    accepting:await()
  end)

  it("fails on what is closed or no socket, and for a file that is absent", function()
    fails("ENOENT", "absent", client:start_tls { ca = made.ca .. ".absent" })
    client:close()
    fails("EBADF", "closed", client:start_tls { ca = made.ca })
    local child <close> = assert(process.spawn({ "true" }, { stdout = "pipe" }))
    assert.equal("ENOTSOCK", select(3, child.stdout:start_tls { host = "localhost" }))
  end)

  it("refuses misuse", function()
    for text, options in pairs {
      ["unknown option 'verify'"] = { verify = "nothing" },
      ["option 'server' needs 'cert'"] = { server = true },
      ["option 'host' is empty"] = { host = "" },
      ["names of 1 to 255 bytes"] = { alpn = { ("x"):rep(256) } },
      ["NUL"] = { host = "a\0b" },
    } do
      refuses(text, client.start_tls, client, options)
    end
  end)

  describe("for lull's own modules", function()
    local tls

    setup(function()
      local _ <close> = sockets.listen { tls = made.server }
      tls = debug.getregistry()["lull.imported"].tls
    end)

    it("can verify nothing, show a certificate from a text, and give the peer's", function()
      local accepting = accept { ca = made.ca }
      local cert, key = command.read_file(made.client.cert), command.read_file(made.client.key)
      assert.equal(
        client,
        tls.start(client, { verify = "nothing", cert_pem = cert, key_pem = key })
      )
      assert.equal(server, accepting:await())
      assert.same({ cert, "ecdsa-with-SHA256" }, { tls.peer_certificate(server) })
      assert.equal(command.read_file(made.server.cert), (tls.peer_certificate(client)))
    end)

    it("can verify the authority and not the host", function()
      local accepting = accept()
      local options = { verify = "chain", ca = made.ca, host = "elsewhere.test" }
      assert.equal(client, tls.start(client, options))
      accepting:await()
    end)
  end)
end)
