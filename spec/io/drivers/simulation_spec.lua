local certificates = require "spec.support.certificates"
local command = require "spec.support.command"

-- "db" echoes on TCP port 7, half a second away.
local PRELUDE = [[
require "lull.luasocket"
require "lull.cosocket"
local net, sim, socket = require "lull.net", require "lull.sim", require "socket"
sim.host("db", function()
  local server = assert(socket.bind("*", 7))
  while true do
    local client = server:accept()
    lull.spawn(function()
      for line in function() return client:receive() end do client:send(line .. "\n") end
    end)
  end
end)
sim.link("localhost", "db", { latency = 0.5 })
]]

local function expect(output, source, ...)
  local result = command.script(source, "--simulate", ...)
  assert.equal(0, result.code, result.stderr)
  assert.equal(output, result.stdout)
end

describe("on the network in memory,", function()
  it("LuaSocket connects by name, selects, and times out on the virtual clock", function()
    expect("1\thello\t2.0\nnil\ttimeout\t\n32.0\ntrue\tnil\thost not found\n", PRELUDE .. [[
      local client = assert(socket.connect("db", 7))
      client:send "hello\n"
      print(#socket.select({ client }), client:receive(), lull.now())
      client:settimeout(30)
      print(client:receive())
      print(lull.now())
      print(socket.dns.toip "db" == client:getpeername(), socket.dns.toip "absent")
    ]])
  end)

  it("LuaSocket sends datagrams", function()
    expect("ping\n", PRELUDE .. [[
      sim.host("echo", function()
        local server = socket.udp()
        assert(server:setsockname("*", 7))
        server:sendto(server:receivefrom())
      end)
      local client = socket.udp()
      assert(client:setpeername("echo", 7))
      client:send "ping"
      print(client:receive())
    ]])
  end)

  it("ssl.https fetches a page, wherever the reads split", function()
    local made <close> = certificates.make()
    local tls = ("local tls = { cert = %q, key = %q }"):format(made.server.cert, made.server.key)
    expect("page\n", PRELUDE .. tls .. [[
      local listener = assert(net.listen("127.0.0.1", 443, { tls = tls }))
      lull.spawn({ daemon = true }, listener.serve, listener, function(stream)
        repeat until stream:read_line() == ""
        stream:write "HTTP/1.1 200 OK\r\n\r\npage"
      end)
      print((assert(require("ssl.https").request "https://localhost/")))
    ]], "--seed", "1")
  end)

  it("a keep-alive pool belongs to one host, and keeps a connection for a minute", function()
    expect("0\n1\nother\t0\n0\nnil\ttimeout\t\n60.0\n", PRELUDE .. [[
      local function uses()
        local sock = assert(ngx.socket.connect("db", 7))
        return sock:getreusedtimes(), assert(sock:setkeepalive())
      end
      print((uses()))
      print((uses()))
      sim.host("other", function() print("other", (uses())) end)
      lull.sleep(61)
      print((uses()))
      local sock, began = ngx.socket.connect("db", 7), lull.now()
      print(sock:receive())
      print(lull.now() - began)
    ]])
  end)
end)
