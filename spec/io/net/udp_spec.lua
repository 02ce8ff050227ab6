local calls = require "spec.support.calls"
local core = require "spec.support.core"
local lull = require "lull"
local net = require "lull.net"
local skip = require "spec.support.skip"
local sockets = require "spec.support.sockets"

local begin, HOST = sockets.begin, sockets.HOST
local cancel, fails, refuses = calls.cancel, calls.fails, calls.refuses

describe("a UDP socket", function()
  local near, far

  before_each(function()
    near, far = assert(net.udp(HOST, 0)), assert(net.udp(HOST, 0))
  end)

  after_each(function()
    near:close()
    far:close()
  end)

  for host, it in pairs { [HOST] = it, ["::1"] = skip.without("ipv6", sockets.has_ipv6) } do
    it("exchanges datagrams with Python on " .. host, function()
      local socket <close> = assert(net.udp(host, 0))
      local peer <close> = sockets.python(
        [[
udp = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET, socket.SOCK_DGRAM)
udp.bind((sys.argv[1], 0))
udp.sendto(b"ping", (sys.argv[1], int(sys.argv[2])))
print(udp.recv(100).decode())]],
        host,
        socket.port
      )
      local data, sender, port = socket:receive()
      assert.same({ "ping", host }, { data, sender })
      assert.is_true(socket:send("pong", sender, port))
      assert.equal("pong", peer.stdout:read_line())
    end)
  end

  it("keeps datagrams apart, from empty to the largest", function()
    for _, data in ipairs { "", "a\0b", 42, ("x"):rep(65507) } do
      assert.is_true(far:send(data, HOST, near.port))
      assert.same({ tostring(data), HOST, far.port }, { near:receive() })
    end
  end)

  it("binds and sends to a name", function()
    local socket <close> = assert(net.udp("localhost", 0))
    assert.is_true(far:send("named", "localhost", socket.port))
    assert.equal("named", (socket:receive()))
  end)

  it("names the address in a failure", function()
    local name = HOST .. ":" .. near.port
    fails("EMSGSIZE", name, far:send(("x"):rep(65508), HOST, near.port))
    fails("EADDRINUSE", name, net.udp(HOST, near.port))
    fails("EAFNOSUPPORT", "[::1]:" .. near.port, far:send("x", "::1", near.port))
    fails("EAI_NONAME", "empty", far:send("x", "", near.port))
  end)

  it("goes on after sending to a closed port", function()
    local gone = assert(net.udp(HOST, 0))
    gone:close()
    assert.is_true(near:send("lost", HOST, gone.port))
    far:send("found", HOST, near.port)
    assert.equal("found", (near:receive()))
  end)

  it("loses nothing to a cancelled receive, and sends nothing from a cancelled send", function()
    cancel(near.receive, near)
    cancel(far.send, far, "never", "localhost", near.port)
    local problem = core.raised(lull.timeout, 0, far.send, far, "never", HOST, near.port)
    assert.equal("timeout", lull.kind(problem))
    far:send("kept", HOST, near.port)
    assert.equal("kept", (near:receive()))
  end)

  it("can be cancelled while it looks up its own name", function()
    cancel(net.udp, "localhost", 0)
  end)

  it("gives a datagram to one of those that wait, and fails the rest on close", function()
    local first, second = begin(near.receive, near), begin(near.receive, near)
    far:send("one", HOST, near.port)
    assert.equal("one", (first:await()))
    assert.is_true(near:close())
    fails("EBADF", "the socket is closed", second:await())
    fails("EBADF", "the socket is closed", near:send("late", HOST, far.port))
    assert.equal(("lull.Udp (%s:%d, closed)"):format(HOST, near.port), tostring(near))
  end)

  it("refuses misuse", function()
    refuses("bad argument #2 to 'udp'", net.udp, HOST)
    refuses("bad argument #1 to 'send'", near.send, near, {}, HOST, far.port)
    refuses("bad argument #2 to 'send'", near.send, near, "data")
    refuses("bad argument #3 to 'send'", near.send, near, "data", HOST, -1)
    refuses("lull.Udp expected", near.send, "data", HOST, far.port)
    refuses("lull.Udp expected", near.receive)
  end)
end)
