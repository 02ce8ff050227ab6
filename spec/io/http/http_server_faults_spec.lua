local certificates = require "spec.support.certificates"
local lull = require "lull"
local net = require "lull.net"
local web = require "spec.support.web"

local GET = "GET / HTTP/1.1\r\n\r\n"
local POST = "POST / HTTP/1.1\r\n"
local CHUNKED = POST .. "Transfer-Encoding: chunked\r\n\r\n"

local function measure(request)
  return 200, tostring(#request.body)
end

local function assert_serving(server)
  local stream <close> = web.connect(server, GET)
  assert.equal(200, web.read_response(stream).status)
end

-- `text` must be refused before any more comes, reach no handler, and end its connection alone.
local function assert_refused(status, text, options)
  local count = 0
  local server <close> = web.serve(function()
    count = count + 1
    return 200
  end, options)
  local stream <close> = web.connect(server, text)
  local response = web.read_response(stream)
  assert.same({ status, "close" }, { response.status, response.headers.connection })
  assert.equal("", stream:read_all())
  assert.equal(0, count)
  assert_serving(server)
end

local function body_size(text, options)
  local server <close> = web.serve(measure, options)
  local stream <close> = web.connect(server, text)
  return tonumber(web.read_response(stream).body)
end

describe("http.serve", function()
  describe("answers 400 to", function()
    for name, text in pairs {
      ["text that is not HTTP"] = "hello there\r\n",
      ["a TLS handshake"] = "\22\3\1\2\0\1",
      ["HTTP/0.9"] = "GET /\r\n",
      ["HTTP/2.0"] = "GET / HTTP/2.0\r\n\r\n",
      ["the preface of HTTP/2"] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
      ["another protocol"] = "GET / RTSP/1.0\r\n\r\n",
      ["two spaces in the request line"] = "GET  / HTTP/1.1\r\n\r\n",
      ["a tab in the target"] = "GET /a\tb HTTP/1.1\r\n\r\n",
      ["a target of another scheme"] = "GET ftp://a/b HTTP/1.1\r\n\r\n",
      ["a broken escape in the path"] = "GET /%2 HTTP/1.1\r\n\r\n",
      ["an encoded NUL in the path"] = "GET /a%00.txt HTTP/1.1\r\n\r\n",
      ["a header without a colon"] = POST .. "Host\r\n\r\n",
      ["a header without a name"] = POST .. ": a\r\n\r\n",
      ["a NUL in a header"] = POST .. "A: \0\r\n\r\n",
      ["a host with a space"] = POST .. "Host: a b\r\n\r\n",
      ["a host with a path"] = POST .. "Host: a/b\r\n\r\n",
      ["a host with a user"] = POST .. "Host: a@b\r\n\r\n",
      ["a port that is no number"] = POST .. "Host: a:b\r\n\r\n",
      ["an address without its bracket"] = POST .. "Host: [::1\r\n\r\n",
      ["a target with a user"] = "GET http://a@b/ HTTP/1.1\r\n\r\n",
      ["a target without a host"] = "GET http://:80/ HTTP/1.1\r\n\r\n",
      ["an asterisk for any method but OPTIONS"] = "GET * HTTP/1.1\r\n\r\n",
      ["a method that is no token"] = "G(T / HTTP/1.1\r\n\r\n",
      ["a version in lower case"] = "GET / http/1.1\r\n\r\n",
      ["two hosts"] = POST .. "Host: a\r\nHost: b\r\n\r\n",
    } do
      it(name, function()
        assert_refused(400, text)
      end)
    end

    it("a request that is cut short", function()
      local server <close> = web.serve(measure)
      local stream <close> = web.connect(server, POST, "Content-Length: 5\r\n\r\nabc")
      stream:shutdown()
      assert.equal(400, web.read_response(stream).status)
    end)
  end)

  describe("lets no request be smuggled behind", function()
    for name, text in pairs {
      ["a length and a coding"] = POST
        .. "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
      ["a coding and a length"] = POST
        .. "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
      ["an empty coding"] = POST .. "Transfer-Encoding:\r\nContent-Length: 0\r\n\r\n",
      ["two lengths"] = POST .. "Content-Length: 0\r\nContent-Length: 1\r\n\r\nx",
      ["a list of lengths"] = POST .. "Content-Length: 0, 0\r\n\r\n",
      ["a signed length"] = POST .. "Content-Length: +0\r\n\r\n",
      ["an empty length"] = POST .. "Content-Length:\r\n\r\n",
      ["a length that overflows"] = POST .. "Content-Length: 18446744073709551616\r\n\r\n",
      ["two codings"] = POST .. "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
      ["a repeated coding"] = POST .. ("Transfer-Encoding: chunked\r\n"):rep(2) .. "\r\n0\r\n\r\n",
      ["an unknown coding"] = POST .. "Transfer-Encoding: xchunked\r\n\r\n",
      ["chunks in HTTP/1.0"] = "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
      ["a space before a colon"] = POST .. "Content-Length : 0\r\n\r\n",
      ["a space in a name"] = POST .. "X Y: 0\r\n\r\n",
      ["a folded line"] = POST .. "A: b\r\n Content-Length: 5\r\n\r\n",
      ["a bare CR in a header"] = POST .. "A:\rxTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
      ["a bare CR at the end of the head"] = POST .. "A: b\r\n\rx",
      ["a bare LF in a header"] = POST .. "A:\nContent-Length: 0\r\n\r\n",
      ["a bare LF at the end of the head"] = POST .. "A: b\r\n\n",
      ["a bare CR after a chunk's size"] = CHUNKED .. "1\rxa\r\n0\r\n\r\n",
      ["a bare LF in a chunk's extension"] = CHUNKED .. "1;a\nb\r\nx\r\n0\r\n\r\n",
      ["a chunk longer than its size"] = CHUNKED .. "1\r\nabc0\r\n\r\n",
      ["a chunk's size that overflows"] = CHUNKED .. "10000000000000000\r\n\r\n",
    } do
      it(name, function()
        assert_refused(400, text .. GET)
      end)
    end
  end)

  it("answers 417 to an unknown expectation, and 501 to CONNECT", function()
    assert_refused(417, POST .. "Expect: more\r\n\r\n")
    assert_refused(501, "CONNECT test:443 HTTP/1.1\r\n\r\n")
  end)

  it("answers 501 to a method that it does not know", function()
    for _, method in ipairs { "BREW", "GETS", "GE", "get", "PLAY", "X-1", "PRI" } do
      assert_refused(501, method .. " / HTTP/1.1\r\n\r\n")
    end
  end)

  describe("limits", function()
    it("a body to max_body, by its declared length", function()
      local options = { max_body = 4 }
      assert.equal(4, body_size(POST .. "Content-Length: 4\r\n\r\nabcd", options))
      assert_refused(413, POST .. "Content-Length: 5\r\n\r\n", options)
      assert_refused(413, POST .. "Content-Length: 5\r\nExpect: 100-continue\r\n\r\n", options)
      assert_refused(413, POST .. "Content-Length: 16777217\r\n\r\n")
    end)

    it("the sum of its chunks", function()
      local options = { max_body = 4 }
      assert.equal(4, body_size(CHUNKED .. "2\r\nab\r\n2\r\ncd\r\n0\r\n\r\n", options))
      assert_refused(413, CHUNKED .. "2\r\nab\r\n3\r\n", options)
    end)

    it("a body that the client sends whole before it reads", function()
      local size = 8 << 20
      local text = POST .. "Content-Length: " .. size .. "\r\n\r\n" .. ("x"):rep(size)
      assert_refused(413, text, { max_body = 4 })
    end)

    it("the head to max_header, for each request anew", function()
      local head = POST .. "A: " .. ("x"):rep(100) .. "\r\n\r\n"
      local server <close> = web.serve(measure, { max_header = #head })
      local stream <close> = web.connect(server, head, head)
      assert.equal(200, web.read_response(stream).status)
      assert.equal(200, web.read_response(stream).status)
      assert_refused(431, head, { max_header = #head - 1 })
    end)

    it("whatever else could go on for ever", function()
      local endless = ("x"):rep(64 * 1024)
      assert_refused(431, "GET /" .. endless)
      assert_refused(431, POST .. "A: " .. endless)
      assert_refused(431, POST .. "A:" .. endless:gsub("x", " "))
      assert_refused(431, POST .. endless:gsub("x", "a:\r\n"))
      assert_refused(431, (endless:gsub("x", "\r\n")))
      assert_refused(431, CHUNKED .. "1;" .. endless)
      assert_refused(431, CHUNKED .. ("1;" .. ("x"):rep(1000) .. "\r\na\r\n"):rep(100))
      assert_refused(431, CHUNKED .. "0\r\nA: " .. endless)
    end)

    it("but not the count of small chunks", function()
      assert.equal(50000, body_size(CHUNKED .. ("1\r\na\r\n"):rep(50000) .. "0\r\n\r\n"))
    end)
  end)

  describe("#virtual", function()
    -- Writes `piece` every `pause` seconds, `count` times, and gives the response and its time.
    local function trickle(first, piece, pause, count)
      local server <close> = web.serve(measure, { idle = 10 })
      local stream <close> = web.connect(server, first)
      return lull.group(function(group)
        group:spawn({ daemon = true }, function()
          for _ = 1, count do
            lull.sleep(pause)
            stream:write(piece)
          end
        end)
        return web.read_response(stream).status, lull.now()
      end)
    end

    it("drops a client that sends nothing for 60 s", function()
      local server <close> = web.serve(measure)
      local stream <close> = web.connect(server)
      assert.equal("", stream:read_all())
      assert.equal(60, lull.now())
    end)

    it("counts the idle time from the last response, and not the handler's", function()
      local server <close> = web.serve(function()
        lull.sleep(30)
        return 200
      end, { idle = 10 })
      local stream <close> = web.connect(server)
      lull.sleep(9)
      assert(stream:write(GET))
      assert.equal(200, web.read_response(stream).status)
      assert.equal("", stream:read_all())
      assert.equal(49, lull.now())
    end)

    it("drops a client that dribbles its head", function()
      assert.same({ 408, 10 }, { trickle(POST, "A: b\r\n", 3, 100) })
    end)

    it("drops a client that dribbles its body", function()
      assert.same({ 408, 10 }, { trickle(POST .. "Content-Length: 100\r\n\r\n", "x", 3, 100) })
    end)

    it("waits for a slow upload that makes headway", function()
      local head = POST .. "Content-Length: 20480\r\n\r\n"
      assert.same({ 200, 45 }, { trickle(head, ("x"):rep(4096), 9, 5) })
    end)

    it("drops a client that never begins its TLS handshake", function()
      local made <close> = certificates.make()
      local listener = assert(net.listen("127.0.0.1", 0, { tls = made.server }))
      local server <close> = web.serve(measure, { idle = 10 }, listener)
      local start = lull.now() -- reading the certificate took real time
      local stream <close> = web.connect(server)
      stream:read_all()
      assert.near(10, lull.now() - start, 1e-9)
    end)

    it("stops listening to a refused client after 2 s", function()
      local server <close> = web.serve(measure)
      local stream <close> = web.connect(server, "hello\r\n")
      assert.equal(400, web.read_response(stream).status)
      server.listener:close()
      server.task:await()
      assert.equal(2, lull.now())
    end)

    it("holds one response for a client that never reads, and then drops it", function()
      local count, large, entered = 0, ("x"):rep(32 << 20), lull.event()
      local server <close> = web.serve(function()
        count = count + 1
        entered:set()
        return 200, large
      end, { idle = 10 })
      local stream <close> = web.connect(server, GET:rep(100))
      entered:wait()
      server.listener:close()
      server.task:await()
      assert.equal(1, count)
      assert.is_true(lull.now() >= 10)
      assert.equal("ECONNRESET", select(3, stream:read_all(#large)))
    end)

    it("waits for a slow reader that makes headway", function()
      local size = 32 << 20
      local server <close> = web.serve(function()
        return 200, ("x"):rep(size)
      end, { idle = 10 })
      local stream <close> = web.connect(server, GET)
      web.read_head(stream)
      for _ = 1, 4 do
        lull.sleep(9)
        assert.equal(size // 4, #assert(stream:read_exactly(size // 4)))
      end
    end)
  end)

  it("keeps a body alive until its last slice has left, and no longer", function()
    local size = 16 << 20
    local server <close> = web.serve(function()
      return 200, ("0123456789abcde\n"):rep(size // 16) .. "end"
    end)
    local stream <close> = web.connect(server, GET)
    web.read_head(stream)
    collectgarbage()
    local sending = collectgarbage "count"
    assert.is_true(stream:read_exactly(size + 3) == ("0123456789abcde\n"):rep(size // 16) .. "end")
    collectgarbage()
    assert.is_true(sending - collectgarbage "count" > size / 1024 / 2)
  end)

  it("outlives a client that resets, at any stage", function()
    local large = ("x"):rep(16 << 20)
    local server <close> = web.serve(function(request)
      return 200, request.path == "/large" and large or ""
    end)
    web.connect(server, POST):abort()
    web.connect(server, POST, "Content-Length: 9\r\n\r\nabc"):abort()
    web.connect(server, GET):abort()
    local reader = web.connect(server, "GET /large HTTP/1.1\r\n\r\n")
    assert(reader:read())
    reader:abort()
    assert_serving(server)
    server.listener:close()
    server.task:await()
  end)
end)
