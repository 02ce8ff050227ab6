-- What lull.luasocket adds to LuaSocket. What it keeps is in fidelity_spec.lua.
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local core = require "spec.support.core"

local PRELUDE = [[
require "lull.luasocket"
local socket, net = require "socket", require "lull.net"
local pair = require("spec.io.drivers.scripts.prelude").pair
]]

-- Each script has a process of its own, since the module changes LuaSocket for good.
local function expect(output, source, run)
  local result = (run or command.script)(source)
  assert.equal(0, result.code, result.stderr)
  assert.equal(output, result.stdout)
end

-- The server answers nobody until all 20 requests have come.
local OVERLAPPING = [[
local arrived, all = 0, lull.event()
local listener = assert(require("lull.net").listen("127.0.0.1", 0, { tls = TLS }))
lull.spawn({ daemon = true }, listener.serve, listener, function(stream)
  repeat until stream:read_line() == ""
  arrived = arrived + 1
  if arrived == 20 then all:set() end
  all:wait()
  stream:write "HTTP/1.1 200 OK\r\n\r\nbody"
end)
local bodies = {}
lull.group(function(group)
  for index = 1, 20 do
    local url = scheme .. "://localhost:" .. listener.port
    group:spawn(function() bodies[index] = client.request(url) end)
  end
end)
print(table.concat(bodies) == ("body"):rep(20))
]]

describe("lull.luasocket", function()
  it("lets requests of socket.http overlap, also if that was required first", function()
    expect(
      "true\n",
      'local client, scheme = require "socket.http", "http" require "lull.luasocket" '
        .. OVERLAPPING
    )
  end)

  it("lets requests of ssl.https overlap, whichever was required first", function()
    local made <close> = certificates.make()
    local start = ('scheme, TLS = "https", { cert = %q, key = %q } '):format(
      made.server.cert,
      made.server.key
    )
    expect(
      "true\n",
      start .. 'require "lull.luasocket" client = require "ssl.https" ' .. OVERLAPPING
    )
    expect(
      "true\n",
      start .. 'client = require "ssl.https" require "lull.luasocket" ' .. OVERLAPPING
    )
  end)

  it("loads no LuaSocket by itself, and leaves a missing one missing", function()
    expect(
      "nil\tfalse\n",
      [[
      require "lull.luasocket"
      package.cpath = ""
      print(package.loaded["socket.core"], (pcall(require, "socket")))
    ]]
    )
  end)

  it("closes the socket of a cancelled call", function()
    expect(("timeout\t-1.0\n"):rep(5) .. "nil\tclosed\t\nnil\tclosed\n", PRELUDE .. [[
      local function cancel(sock, method, ...)
        local _, err = pcall(lull.timeout, 0.01, sock[method], sock, ...)
        print(lull.kind(err), sock:getfd())
      end
      local reader, peer = pair()
      peer:send "half a reply"
      cancel(reader, "receive", 100)
      local writer, deaf = pair()
      cancel(writer, "send", ("x"):rep(1 << 25))
      cancel(socket.bind("127.0.0.1", 0), "accept")
      local udp = socket.udp()
      udp:setsockname("127.0.0.1", 0)
      cancel(udp, "receive")
      local client, silent = pair()
      cancel(require("ssl").wrap(client, { mode = "client", protocol = "any" }), "dohandshake")
      print(reader:receive(1))
      print(peer:receive(1), (select(2, peer:receive(1))))
    ]])
  end)

  it("closes the connection of a request that is cancelled inside socket.protect", function()
    expect("cancelled\ntrue\n", PRELUDE .. [[
      local http, listener = require "socket.http", net.listen("127.0.0.1", 0)
      local request = lull.spawn(http.request, "http://127.0.0.1:" .. listener.port)
      local stream = listener:accept()
      collectgarbage "stop"
      request:cancel()
      print(lull.kind(select(2, pcall(request.await, request))))
      print(stream:read_all() ~= nil)
    ]])
  end)

  it("lets others run beside a loop that polls with no timeout", function()
    expect("line\ntimeout\n", PRELUDE .. [[
      local a, b = pair()
      a:settimeout(0)
      lull.spawn(function() lull.sleep(0.01) b:send "line\n" end)
      local line
      repeat line = a:receive() until line
      print(line)
      print(lull.kind(select(2, pcall(lull.timeout, 0.01, function()
        while true do socket.select({ a }, nil, 0) end
      end))))
    ]])
  end)

  it("waits in sleep, select and a driver's own coroutine", function()
    expect("sent\n1\nline\n", PRELUDE .. [[
      local a, b = pair()
      lull.spawn(function() socket.sleep(0.01) print "sent" b:send "line\n" end)
      coroutine.wrap(function()
        print(#socket.select({ a }))
        print((a:receive()))
      end)()
    ]])
  end)

  it("selects among its own sockets and stock ones", function()
    expect("true\n", [[
      local stock, peer = require("spec.io.drivers.scripts.prelude").pair()
    ]] .. PRELUDE .. [[
      local a, b = pair()
      lull.spawn(function() lull.sleep(0.01) peer:send "x" end)
      print(socket.select({ a, stock })[1] == stock)
    ]])
  end)

  it("never mixes the sends of two tasks", function()
    expect("true\n", PRELUDE .. [[
      local a, b = pair()
      local first, second = ("a"):rep(1 << 23), ("b"):rep(1 << 23)
      lull.spawn(a.send, a, first)
      lull.spawn(a.send, a, second)
      print(b:receive(1 << 24) == first .. second)
    ]])
  end)

  it("ends another task's wait when it closes, and delivers what was sent", function()
    expect("nil\tclosed\t\nlast\tnil\tnil\n", PRELUDE .. [[
      local a, b = pair()
      local reader = lull.spawn(a.receive, a)
      lull.sleep(0)
      a:send "last"
      string.gsub("x", ".", function() a:close() end) -- where nothing can wait
      print(reader:await())
      print(b:receive "*a")
    ]])
  end)

  it("uses one socket before, in and after a run", function()
    expect("in\nafter\n", PRELUDE .. [[
      local a, b = pair()
      lull.run(function()
        lull.spawn(b.send, b, "in\n")
        print((a:receive()))
      end)
      b:send "after\n"
      print((a:receive()))
    ]], command.plain_script)
  end)

  it("leaves LuaSocket stock in a worker", function()
    expect("line\n", PRELUDE .. [[
      print(lull.to_thread(function()
        local a, b = require("spec.io.drivers.scripts.prelude").pair()
        a:send "line\n"
        return (b:receive())
      end))
    ]])
  end)

  it("refuses parameters of TLS that it cannot honour", function()
    expect("nil\tlull.luasocket does not support 'password'\n", PRELUDE .. [[
      print(require("ssl").wrap(pair(), { mode = "client", protocol = "any", password = "x" }))
    ]])
  end)

  it("sends mail with socket.smtp", function()
    expect("1\ntrue\n", PRELUDE .. [[
      local port, server = require("spec.io.drivers.mail_server")()
      local smtp = require "socket.smtp"
      print(("%d"):format(smtp.send { server = "127.0.0.1", port = port, from = "<a@localhost>",
        rcpt = "<b@localhost>", source = smtp.message { body = "Hello" } }))
      print(server:await():find("Hello\n.\nQUIT", 1, true) ~= nil)
    ]])
  end)

  it("fetches a file with socket.ftp", function()
    expect("contents\n", PRELUDE .. [[
      local control, data = net.listen("127.0.0.1", 0), net.listen("127.0.0.1", 0)
      lull.spawn(function()
        local stream <close> = control:accept()
        stream:write "220 ready\r\n"
        for line in stream:lines() do
          if line:find "^EPSV" then
            stream:write("229 ok (|||", data.port, "|)\r\n")
          elseif line:find "^RETR" then
            stream:write "150 sending\r\n"
            local file = data:accept()
            file:write "contents"
            file:close()
            stream:write "226 done\r\n"
          else
            stream:write "200 ok\r\n"
          end
        end
      end)
      print((assert(require("socket.ftp").get("ftp://127.0.0.1:" .. control.port .. "/file"))))
    ]])
  end)

  it("fetches a file with socket.ftp in active mode", function()
    expect("contents\n", PRELUDE .. [[
      local control = net.listen("127.0.0.1", 0)
      lull.spawn(function()
        local stream <close> = control:accept()
        local port
        for line in stream:lines() do
          port = tonumber(line:match "^EPRT .*|(%d+)|") or port
          if line:find "^RETR" then
            stream:write "150 sending\r\n"
            local file <close> = net.connect("127.0.0.1", port)
            file:write "contents"
          end
          stream:write "200 ok\r\n"
        end
      end)
      local ftp, pieces = require("socket.ftp").open("127.0.0.1", control.port), {}
      ftp:eprt(1)
      ftp:receive { argument = "file", sink = require("ltn12").sink.table(pieces) }
      ftp:close()
      print(table.concat(pieces))
    ]])
  end)

  it("is named by the report when stock LuaSocket blocks the loop", function()
    local result = command.script([[
      local a, b = require("spec.io.drivers.scripts.prelude").pair()
      lull.spawn(lull.sleep, 0)
      a:settimeout(0.5)
      a:receive()
    ]])
    core.contains(result.stderr, "help: require lull.luasocket")
  end)
end)
