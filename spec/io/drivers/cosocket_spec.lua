local certificates = require "spec.support.certificates"
local command = require "spec.support.command"

-- `connect` gives a cosocket, and `accept` the server's end of a new connection.
local PRELUDE = [[
require "lull.cosocket"
local listener = require("lull.net").listen("127.0.0.1", 0)
local function connect(options, timeout)
  local sock = ngx.socket.tcp()
  sock:settimeout(timeout)
  local done, message = sock:connect("127.0.0.1", listener.port, options)
  return done and sock, message
end
local function accept() return assert(listener:accept()) end
]]

-- Each script has a process of its own, since the module defines globals.
local function expect(lines, source)
  local result = command.script(PRELUDE .. source)
  assert.equal(0, result.code, result.stderr)
  assert.equal(table.concat(lines, "\n") .. "\n", (result.stdout:gsub("\t", " ")))
end

describe("a cosocket", function()
  it("sends nested tables and reads by each pattern", function()
    expect(
      {
        "7",
        "ab12.5c",
        "one",
        "tw",
        "o",
        "x",
        "ab",
        "c",
        "nil nil nil",
        "rest",
        "nil closed ",
        "1",
        "nil closed",
      },
      [[
      local sock, peer = connect(), accept()
      print(sock:send { "a", { "b", { 1.0 }, {}, 2.5 }, "c" })
      print(peer:read_exactly(7))
      peer:write "o\rne\r\ntwox--abc--rest"
      peer:close()
      print(sock:receive())
      print(sock:receive(2))
      print(sock:receiveany(1))
      local read = sock:receiveuntil "--"
      print(read())
      for _ = 1, 3 do print(read(2)) end
      print(sock:receive "*a")
      print(sock:receive(1))
      print(sock:close())
      print(sock:close())
    ]]
    )
  end)

  it("stays open after a timeout in reading, and not after one in sending", function()
    expect(
      { "nil timeout ab", "cd", "nil timeout", "nil closed" },
      [[
      local sock, peer = connect(), accept()
      peer:write "_ab"
      sock:receive(1)
      sock:settimeouts(1000, 10, 10)
      print(sock:receive(4))
      peer:write "cd"
      print(sock:receive(2))
      print(sock:send(("x"):rep(1 << 25)))
      print(sock:send "x")
    ]]
    )
  end)

  it("is closed by a cancelled call, and so never pooled", function()
    expect(
      { "nil socket busy reading", "nil closed", "" },
      [[
      local sock, peer = connect(), accept()
      local reader = lull.spawn(sock.receive, sock)
      lull.sleep(0)
      print(sock:receive())
      reader:cancel()
      pcall(reader.await, reader)
      print(sock:setkeepalive())
      print(peer:read_all())
    ]]
    )
  end)

  it("fails and refuses in OpenResty's words", function()
    expect(
      {
        "nil connection refused",
        "nil no such file or directory",
        "bad data type boolean found",
        "bad pattern argument: x",
      },
      [[
      listener:close()
      print(connect())
      local sock = ngx.socket.tcp()
      print(sock:connect "unix:absent")
      print(select(2, pcall(sock.send, sock, { true })):match "%((.*)%)")
      print(select(2, pcall(sock.receive, sock, "x")):match "%((.*)%)")
    ]]
    )
  end)

  it("verifies the server's certificate only when asked", function()
    local made <close> = certificates.make()
    local source = PRELUDE
      .. ("local tls = { server = true, cert = %q, key = %q }"):format(
        made.server.cert,
        made.server.key
      )
      .. [[
      local cases = { { "other" }, { "localhost", true }, { nil, true }, { "other", true } }
      for _, case in ipairs(cases) do
        local sock, peer = connect(), accept()
        lull.spawn(peer.start_tls, peer, tls)
        print(sock:sslhandshake(false, case[1], case[2]))
      end
    ]]
    local function run(authority)
      local script = 'local lull = require "lull" ' .. source
      return command.run({ "env", "SSL_CERT_FILE=" .. authority, command.lull, "-" }, script).stdout
    end
    assert.equal("true\ntrue\ntrue\nnil\thostname mismatch\n", run(made.ca))
    assert.equal(
      "true\n" .. ("nil\tunable to get local issuer certificate\n"):rep(3),
      run(made.untrusted.cert)
    )
  end)
end)

describe("a keep-alive pool", function()
  it("hands a connection on within its name, and counts the uses", function()
    expect(
      { "0 1", "1 1", "0", "2 x", "nil closed" },
      [[
      local sock, peer = connect(), accept()
      print(sock:getreusedtimes(), sock:setkeepalive())
      local second = connect()
      print(second:getreusedtimes(), second:setkeepalive())
      print(connect({ pool = "other" }):getreusedtimes())
      local third = connect()
      third:send "x"
      print(third:getreusedtimes(), peer:read())
      print(sock:send "x")
    ]]
    )
  end)

  it(
    "takes no connection with unread input, and gives none that its peer has used or left",
    function()
      expect(
        { "nil unread data in buffer", "0", "0" },
        [[
      local sock, peer = connect(), accept()
      peer:write "ab"
      sock:receive(1)
      print(sock:setkeepalive())
      for _, spoil in ipairs { "close", "write" } do
        sock, peer = connect { pool = spoil }, accept()
        sock:setkeepalive()
        peer[spoil](peer, "x")
        print(connect({ pool = spoil }):getreusedtimes())
        accept()
      end
    ]]
      )
    end
  )

  it("closes the oldest connection past its size, and one that has been idle too long", function()
    expect(
      { "EOF", "EOF", "1" },
      [[
      local socks, peers = {}, {}
      for index = 1, 3 do socks[index], peers[index] = connect(), accept() end
      socks[1]:setkeepalive(0, 2)
      socks[2]:setkeepalive(0)
      lull.sleep(0)
      socks[3]:setkeepalive(10)
      print((select(3, peers[1]:read())))
      print((select(3, peers[3]:read())))
      print(connect():getreusedtimes())
    ]]
    )
  end)

  it("limits the connections if it has a backlog", function()
    expect(
      { "nil timeout", "nil too many waiting connect operations", "1", "0", "2" },
      [[
      local options = { pool_size = 1, backlog = 1 }
      local sock = connect(options)
      print(connect(options, 10))
      local function waiter()
        local task = lull.spawn(connect, options)
        lull.sleep(0)
        return task
      end
      local second = waiter()
      print(connect(options))
      sock:setkeepalive()
      print(second:await():getreusedtimes())
      local third = waiter()
      second:await():close()
      print(third:await():getreusedtimes())
      waiter():cancel()
      lull.sleep(0)
      third:await():setkeepalive()
      connect(options):setkeepalive()
      print(connect(options):getreusedtimes())
    ]]
    )
  end)
end)

describe("lull.cosocket", function()
  it("has the hashes and base64 of the standards", function()
    expect(
      {
        "900150983cd24fb0d6963f7d28e17f72",
        "qZk+NkcGgWq6PiVxeFDCbJzQ2J0=",
        "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0",
        "a ab abc  nil nil",
      },
      [[
      print(ngx.md5 "abc")
      print(ngx.encode_base64(ngx.sha1_bin "abc"))
      local sha256 = require("resty.sha256"):new()
      sha256:update "a"
      sha256:update "bc"
      print(ngx.encode_base64(sha256:final(), true))
      local decode = ngx.decode_base64
      print(decode "YQ==", decode "YWI", decode "YWJj", decode "", decode "Y", decode "Y!==")
    ]]
    )
  end)

  it("has LuaJIT's bit operations", function()
    expect(
      { "-1 -2147483648 1 15 -1 7 0", "1164411171 2014458966 2018915346 00ff 0A 5" },
      [[
      local bit = require "bit"
      print(bit.tobit(0xffffffff), bit.lshift(1, 31), bit.lshift(1, 32), bit.rshift(-1, 28),
        bit.arshift(-16, 8), bit.bor(1, 2, 4), bit.bnot(-1))
      print(bit.rol(0x12345678, 12), bit.ror(0x12345678, 8), bit.bswap(0x12345678),
        bit.tohex(255, 4), bit.tohex(10, -2), bit.band(2 ^ 40 + 5, 7))
    ]]
    )
  end)

  it("names what it lacks", function()
    expect(
      { "ngx.re", "ngx.socket.udp", "'ffi'", "tcpsock:setoption" },
      [[
      for _, source in ipairs {
        "ngx.re.match()", "ngx.socket.udp()", "require 'ffi'", "ngx.socket.tcp():setoption()"
      } do
        print(select(2, pcall(load(source))):match "lull.cosocket has no (%S+):")
      end
    ]]
    )
  end)
end)
