local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local lull = require "lull"
local sockets = require "spec.support.sockets"
local web = require "spec.support.web"
local websocket = require "lull.websocket"
local websockets = require "spec.support.websockets"

local function ask(server, changes, first_line)
  local stream <close> = web.connect(server, websockets.request(changes, first_line))
  return web.read_response(stream)
end

local function refusal(...)
  local ok, message = pcall(...)
  assert.is_false(ok)
  return message
end

describe("websocket.accept", function()
  it("answers the RFC's example, and takes up no extension", function()
    local server <close> = websockets.serve(websockets.echo)
    local response = ask(server, {
      ["Upgrade"] = "WebSocket",
      ["Connection"] = "keep-alive, upgrade",
      ["Sec-WebSocket-Extensions"] = "permessage-deflate",
    })
    response.headers.date = nil
    assert.equal(101, response.status)
    assert.same({
      upgrade = "websocket",
      connection = "Upgrade",
      ["sec-websocket-accept"] = websockets.ACCEPT,
    }, response.headers)
  end)

  it("reads a frame that came with the request", function()
    local server <close> = websockets.serve(websockets.echo)
    local peer <close> = websockets.peer(web.connect(server), true)
    assert(peer.stream:write(websockets.request(), peer:frame("text", "early")))
    assert.equal(101, web.read_response(peer.stream).status)
    assert.equal("early", (select(2, peer:read())))
  end)

  it("sets request.gone when the client leaves, and not at the upgrade", function()
    local gone
    local server <close> = web.serve(function(request)
      return websocket.accept(request, function(socket)
        gone = request.gone
        socket:send "ready"
        lull.sleep(math.huge)
      end)
    end)
    for _, leave in ipairs { "close", "abort" } do
      local peer <close> = websockets.raw_client(server)
      assert.equal("text", (peer:read()))
      assert.is_false(gone:is_set())
      peer.stream[leave](peer.stream)
      lull.timeout(10, gone.wait, gone)
    end
    server.task:cancel()
  end)

  it("refuses a bad handshake with 400 or 426", function()
    local server <close> = websockets.serve(error)
    for _, changes in ipairs {
      { ["Upgrade"] = false },
      { ["Upgrade"] = "h2c" },
      { ["Sec-WebSocket-Version"] = "8" },
      { ["Sec-WebSocket-Version"] = false },
    } do
      local response = ask(server, changes)
      assert.same({ 426, "13" }, { response.status, response.headers["sec-websocket-version"] })
    end
    for _, changes in ipairs {
      { ["Connection"] = "keep-alive" },
      { ["Sec-WebSocket-Key"] = false },
      { ["Sec-WebSocket-Key"] = "c2hvcnQ=" },
      { ["Sec-WebSocket-Key"] = ("!"):rep(22) .. "==" },
    } do
      assert.equal(400, ask(server, changes).status)
    end
    assert.equal(400, ask(server, nil, "POST / HTTP/1.1").status)
    assert.equal(400, ask(server, nil, "GET / HTTP/1.0").status)
  end)

  it("refuses an origin other than the host with 403, unless `origins` allows it", function()
    local own <close> = websockets.serve(websockets.echo)
    local listed <close> = websockets.serve(websockets.echo, { origins = { "https://App.test" } })
    local any <close> = websockets.serve(websockets.echo, { origins = "*" })
    for origin, expected in pairs {
      ["http://lull.test"] = { 101, 101, 101 },
      ["https://LULL.test:443"] = { 101, 101, 101 },
      ["https://app.test"] = { 403, 101, 101 },
      ["http://app.test"] = { 403, 403, 101 },
      ["http://lull.test:8080"] = { 403, 403, 101 },
      ["http://lull.test.app.test"] = { 403, 403, 101 },
      ["null"] = { 403, 403, 101 },
    } do
      for index, server in ipairs { own, listed, any } do
        assert.equal(expected[index], ask(server, { Origin = origin }).status, origin)
      end
    end
  end)

  it("chooses the first of its protocols that the client offers", function()
    local server <close> = websockets.serve(function(socket)
      socket:send(socket.protocol or "none")
    end, { protocols = { "v3", "v2", "v1" } })
    local socket <close> = assert(websocket.connect(server.url, { protocols = { "v1", "v2" } }))
    assert.same({ "v2", "v2" }, { socket.protocol, (socket:receive()) })
    local other <close> = assert(websocket.connect(server.url, { protocols = { "v" } }))
    assert.same({ nil, "none" }, { other.protocol, (other:receive()) })
  end)

  it("closes with 1000 when the function returns, and 1001 when the server is cancelled", function()
    local server <close> = websockets.serve(function(socket)
      socket:send "ready"
      socket:receive()
    end)
    local peer <close>, other = websockets.raw_client(server), websockets.raw_client(server)
    local _ <close> = other
    assert.same({ "text", "text" }, { peer:read(), (other:read()) })
    peer:send "text"
    assert.equal(1000, (peer:read_close()))
    server.task:cancel()
    assert.equal(1001, (other:read_close()))
  end)

  it("closes with 1011 when the function raises, reports that, and serves on", function()
    local result = command.script [[
      local websocket = require "lull.websocket"
      local listener = require("lull.net").listen("127.0.0.1", 0)
      lull.spawn({ daemon = true }, require("lull.http").serve, listener, function(request)
        return websocket.accept(request, function() error "boom" end)
      end)
      for _ = 1, 2 do
        local socket <close> = websocket.connect("ws://127.0.0.1:" .. listener.port)
        socket:receive()
        print(socket.close_code)
      end
    ]]
    assert.equal("1011\n1011\n", result.stdout)
    assert.matches("script.lua:%d+: boom", result.stderr)
  end)

  it("outlasts the server's `idle` #virtual", function()
    local server <close> = websockets.serve(websockets.echo)
    local socket <close> = assert(websocket.connect(server.url))
    lull.sleep(130)
    assert(socket:send "still here")
    assert.equal("still here", (socket:receive()))
  end)

  it("refuses misuse", function()
    local request = { headers = {} }
    assert.matches("a request expected", refusal(websocket.accept, nil, print))
    assert.matches("function expected", refusal(websocket.accept, request))
    assert.matches("unknown option 'tls'", refusal(websocket.accept, request, print, { tls = {} }))
    assert.matches("'origins'", refusal(websocket.accept, request, print, { origins = { 1 } }))
  end)
end)

describe("websocket.connect", function()
  -- `respond(answer)` gives what the server sends in place of the right answer.
  local function connect_to(respond, path, options)
    local asked = {}
    local server <close> = web.serve_raw(function(stream)
      asked.line, asked.headers = web.read_head(stream)
      stream:write(respond(websockets.answer(asked.headers)))
    end)
    local url = server.url:gsub("^http", "ws") .. (path or "")
    local socket, message, code = websocket.connect(url, options)
    return socket, message, code, asked
  end

  it("sends the target and headers, and reads a frame that came with the answer", function()
    local headers = { Authorization = "Bearer a", ["x-n"] = { 1, "2" }, ["x-not"] = false }
    local socket <close>, _, _, asked = connect_to(function(answer)
      return answer .. "\r\n\x81\2hi"
    end, "?q=я b#fragment", { headers = headers })
    assert.equal("GET /?q=%D1%8F%20b HTTP/1.1", asked.line)
    assert.matches("^127%.0%.0%.1:%d+$", asked.headers.host)
    assert.same({ "Bearer a", "1\n2" }, { asked.headers.authorization, asked.headers["x-n"] })
    assert.is_nil(asked.headers["x-not"])
    assert.equal("hi", (socket:receive()))
  end)

  it("fails on an answer that is not right, and says why", function()
    for cause, change in pairs {
      ["status 403"] = { " 101 ", " 403 " },
      ["not HTTP"] = { "^HTTP", "SSH" },
      ["did not upgrade"] = { "Upgrade: WebSocket", "Upgrade: h2c" },
      ["accept is wrong"] = { "Accept: ", "Accept: x" },
      ["an extension"] = { "$", "Sec-WebSocket-Extensions: permessage-deflate\r\n" },
      ["a protocol"] = { "$", "Sec-WebSocket-Protocol: chat\r\n" },
      ["malformed header"] = { "$", "no colon\r\n" },
      ["longer than 65536"] = { "$", ("x: y\r\n"):rep(20000) },
    } do
      local socket, message, code = connect_to(function(answer)
        return answer:gsub(change[1], change[2]) .. "\r\n"
      end, "/?token=secret")
      assert.same({ nil, cause:find "longer" and "EMSGSIZE" or "EPROTO" }, { socket, code })
      assert.matches("^ws://127.0.0.1:%d+/: the WebSocket handshake failed: .*" .. cause, message)
    end
    assert.equal("EOF", (select(3, connect_to(tostring))))
  end)

  it("fails on a URL that it cannot use", function()
    for url, expected in pairs {
      ["http://127.0.0.1"] = "EPROTONOSUPPORT",
      ["127.0.0.1"] = "EPROTONOSUPPORT",
      ["ws://"] = "EINVAL",
      ["ws://127.0.0.1:65536"] = "EINVAL",
      ["ws://127.0.0.1/a\r\nb: c"] = "EINVAL",
      ["ws://me:secret@127.0.0.1"] = "EINVAL",
      ["ws://127.0.0.1:" .. sockets.free_port()] = "ECONNREFUSED",
    } do
      local _, message, code = websocket.connect(url)
      assert.equal(expected, code, url)
      assert.not_matches("secret", message)
    end
  end)

  it("shows no part of a password that has a character which ends a host", function()
    for character in ("/?#"):gmatch "." do
      local _, message = websocket.connect("ws://ann:hunter" .. character .. "2@127.0.0.1:1/")
      assert.matches("ws://ann:***@127.0.0.1:1/: ", message, 1, true)
    end
  end)

  it("closes the connection when it is cancelled", function()
    local listener <close> = sockets.listen()
    local connecting = lull.spawn(websocket.connect, "ws://127.0.0.1:" .. listener.port)
    local stream <close> = assert(listener:accept())
    web.read_head(stream)
    connecting:cancel()
    assert.equal("EOF", select(3, stream:read()))
  end)

  it("speaks TLS, and verifies the server", function()
    local made <close> = certificates.make()
    local server <close> =
      websockets.serve(websockets.echo, nil, sockets.listen { tls = made.server })
    local url = "wss://127.0.0.1:" .. server.port
    local socket <close> = assert(websocket.connect(url, { tls = { ca = made.ca } }))
    assert(socket:send_binary(sockets.FLOOD))
    assert.is_true(sockets.FLOOD == socket:receive())
    assert.is_true(socket:close())
    assert.equal("ECERT", select(3, websocket.connect(url)))
  end)

  it("refuses misuse, and text that would break out of a header", function()
    for pattern, options in pairs {
      ["control characters"] = { headers = { a = "b\r\nc: d" } },
      ["not a valid name"] = { headers = { ["a: b"] = "c" } },
      ["lull's to set"] = { headers = { Upgrade = "h2c" } },
      ["'protocols'"] = { protocols = { "a\r\nb" } },
      ["'max_message'"] = { max_message = 1.5 },
      ["'ping'"] = { ping = -1 },
      ["needs a wss://"] = { tls = true },
      ["unknown option"] = { origins = "*" },
    } do
      assert.matches(pattern, refusal(websocket.connect, "ws://127.0.0.1:1", options))
    end
  end)
end)
