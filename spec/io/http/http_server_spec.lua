local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local web = require "spec.support.web"

local function get(target, fields)
  return ("GET %s HTTP/1.1\r\nHost: test\r\n%s\r\n"):format(target, fields or "")
end

local function echo(request)
  return 200, request.path .. request.body
end

-- The request that a handler gets for these bytes.
local function received(text)
  local seen
  local server <close> = web.serve(function(request)
    seen = request
    return 200
  end)
  local stream <close> = web.connect(server, text)
  assert.equal(200, web.read_response(stream).status)
  return seen
end

-- All that is sent, but for the date, when a handler returns `...`.
local function sent(method, ...)
  local results = table.pack(...)
  local server <close> = web.serve(function()
    return table.unpack(results, 1, results.n)
  end)
  local stream <close> = web.connect(server, method, " / HTTP/1.1\r\n\r\n")
  stream:shutdown()
  return (assert(stream:read_all()):gsub("date: %a+, [^\r]* GMT\r\n", ""))
end

describe("http.serve", function()
  describe("gives a handler", function()
    it("every part of the request", function()
      assert.same(
        {
          method = "PUT",
          target = "/a%20b+c/%D1%8F?x=1+2&y=%26%3d",
          path = "/a b+c/я",
          query = { x = "1 2", y = "&=" },
          headers = {
            host = "test",
            ["content-length"] = "3",
            ["x-empty"] = "",
            ["x-pad"] = "a  b",
          },
          body = "a\0b",
          peer = "127.0.0.1",
        },
        received(
          "PUT /a%20b+c/%D1%8F?x=1+2&y=%26%3d HTTP/1.1\r\nHost: test\r\nContent-Length: 3\r\n"
            .. "X-Empty:\r\nX-PAD: \t a  b \r\n\r\na\0b"
        )
      )
    end)

    it("a query as browsers write it", function()
      assert.same(
        { flag = "", a = "2", b = "x=y", c = "100%", d = "%zz", e = "\0", [""] = "v" },
        received(get "/?flag&a=1&&a=2&b=x=y&c=100%&d=%zz&e=%00&=v#fragment").query
      )
    end)

    it("the path of an absolute target", function()
      assert.equal("/a/b", received(get "http://test:80/a/b?x=1").path)
      assert.equal("/", received(get "http://test?x=1").path)
      assert.equal("*", received("OPTIONS * HTTP/1.1\r\n\r\n").path)
    end)

    it("the host of an absolute target, in place of the header's", function()
      assert.equal("[::1]:81", received(get "http://[::1]:81/").headers.host)
    end)

    it("any well-formed host", function()
      for _, host in ipairs { "", "a-b.example:8080", "[::1]", "10.0.0.1:", "a_b%41" } do
        assert.equal(
          host,
          received(("GET / HTTP/1.1\r\nHost: %s\r\n\r\n"):format(host)).headers.host
        )
      end
    end)

    it("a body whose framing has white space around it", function()
      local post = "POST / HTTP/1.1\r\n"
      assert.equal("abc", received(post .. "Content-Length:\t3\t \r\n\r\nabc").body)
      local chunks = "1\r\na\r\n0\r\n\r\n"
      assert.equal("a", received(post .. "Transfer-Encoding:\tchunked\t\r\n\r\n" .. chunks).body)
    end)

    it("the target of a head that is long", function()
      local request = received(get("/a?b=c", ("X: 0123456789\r\n"):rep(500) .. "Last: z\r\n"))
      assert.same({ "/a", "c", "z" }, { request.path, request.query.b, request.headers.last })
    end)

    it("repeated headers joined", function()
      local headers =
        received(get("/", "A: 1\r\nCookie: x=1\r\na: 2\r\nCookie: y=2\r\nA: 3\r\n")).headers
      assert.same({ host = "test", a = "1, 2, 3", cookie = "x=1; y=2" }, headers)
    end)

    it("a chunked body, without its extensions and trailers", function()
      local request = received(
        "POST / HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n"
          .. '3;a="b"\r\n\r\n\n\r\nA\r\n0123456789\r\n0\r\nAuthorization: late\r\n\r\n'
      )
      assert.equal("\r\n\n0123456789", request.body)
      assert.same({ ["transfer-encoding"] = "Chunked" }, request.headers)
    end)
  end)

  describe("sends", function()
    it("the status, headers and body", function()
      assert.equal(
        "HTTP/1.1 404 Not Found\r\nX-Count: 7\r\ncontent-length: 3\r\n\r\na\0b",
        sent("GET", 404, "a\0b", { ["X-Count"] = 7 })
      )
      assert.equal("HTTP/1.1 299 \r\ncontent-length: 0\r\n\r\n", sent("GET", 299))
    end)

    it("the date, unless the handler does", function()
      local server <close> = web.serve(function(request)
        return 200, "", { Date = request.query.date }
      end)
      local before = os.time()
      local stream <close> = web.connect(server, get "/", get "/?date=then")
      local date, is_now = web.read_response(stream).headers.date, false
      for time = before - 1, os.time() do
        is_now = is_now or date == os.date("!%a, %d %b %Y %H:%M:%S GMT", time)
      end
      assert.is_true(is_now, date)
      assert.equal("then", web.read_response(stream).headers.date)
    end)

    it("a line for each value of a list", function()
      assert.matches(
        "\r\nset-cookie: a=1\r\nset-cookie: b=2\r\n",
        sent("GET", 200, "", { ["set-cookie"] = { "a=1", "b=2" } }),
        1,
        true
      )
    end)

    it("its own framing, whatever the handler says", function()
      assert.equal(
        "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nab",
        sent("GET", 200, "ab", { ["Content-Length"] = 99, ["Transfer-Encoding"] = "chunked" })
      )
    end)

    it("the length and no body for HEAD", function()
      local expected = "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\n"
      assert.equal(expected, sent("HEAD", 200, "hello"))
      assert.equal(expected, sent("HEAD", 200, nil, { ["content-length"] = 5 }))
    end)

    it("an empty body for 205", function()
      local expected = "HTTP/1.1 205 Reset Content\r\ncontent-length: 0\r\n\r\n"
      assert.equal(expected, sent("GET", 205, "stray"))
      assert.equal(expected, sent("GET", 205, error, { ["content-length"] = 5 }))
    end)

    it("neither for 204 and 304", function()
      assert.equal("HTTP/1.1 204 No Content\r\n\r\n", sent("GET", 204, "stray"))
      assert.equal("HTTP/1.1 304 Not Modified\r\n\r\n", sent("GET", 304, "stray"))
    end)
  end)

  describe("on one connection", function()
    it("answers pipelined requests in order, also when a handler waits", function()
      local server <close> = web.serve(function(request)
        if request.path == "/1" then lull.sleep(0.01) end
        return echo(request)
      end)
      local post = "POST /2 HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi\r\n"
      local stream <close> = web.connect(server, get "/1", post, get("/3"):rep(1000))
      assert.equal("/1", web.read_response(stream).body)
      assert.equal("/2hi", web.read_response(stream).body)
      for _ = 1, 1000 do
        assert.equal("/3", web.read_response(stream).body)
      end
    end)

    it("gives other tasks turns during a long pipeline", function()
      local count, most, last = 0, 0, 0
      local server <close> = web.serve(function()
        count = count + 1
        return 204
      end)
      local _ <close> = web.connect(server, get("/"):rep(1000))
      repeat
        lull.sleep(0)
        most, last = math.max(most, count - last), count
      until count == 1000
      assert.is_true(most <= 129, most)
    end)

    it("reads a request that comes a byte at a time", function()
      local server <close> = web.serve(echo)
      local stream <close> = web.connect(server)
      local text = "POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
      for byte in text:gmatch "." do
        assert(stream:write(byte))
        lull.sleep(0.0002)
      end
      assert.equal("/ahi", web.read_response(stream).body)
    end)

    it("asks for a body that is held back for 100 Continue", function()
      local server <close> = web.serve(echo)
      local stream <close> =
        web.connect(server, "POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
      assert.equal("HTTP/1.1 100 Continue", web.read_response(stream).line)
      assert(stream:write "hi")
      assert.equal("/hi", web.read_response(stream).body)
    end)

    it("keeps HTTP/1.0 alive only if it asks", function()
      local server <close> = web.serve(echo)
      local stream <close> =
        web.connect(server, "GET /1 HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
      assert.equal("keep-alive", web.read_response(stream).headers.connection)
      assert(stream:write "GET /2 HTTP/1.0\r\n\r\n")
      assert.equal("/2", web.read_response(stream).body)
      assert.equal("", stream:read_all())
    end)

    it("ends when the client or the handler says close, and handles nothing after it", function()
      local count = 0
      local server <close> = web.serve(function(request)
        count = count + 1
        return 200, "", { Connection = request.query.say }
      end)
      for _, first in ipairs { get("/", "Connection: close\r\n"), get "/?say=x,+Close" } do
        local stream <close> = web.connect(server, first, get "/")
        assert.equal("close", web.read_response(stream).headers.connection)
        assert.equal("", stream:read_all())
      end
      assert.equal(2, count)
    end)

    it("delivers its last response, though another request comes too late", function()
      local large, entered, release = ("x"):rep(1 << 20), lull.event(), lull.event()
      local server <close> = web.serve(function()
        entered:set()
        release:wait()
        return 200, large, { connection = "close" }
      end)
      local stream <close> = web.connect(server, get "/")
      entered:wait()
      release:set()
      lull.sleep(0.05)
      assert(stream:write(get "/"))
      lull.sleep(0.05)
      assert.is_true(web.read_response(stream).body == large)
    end)

    it("ends if `close` is listed anywhere", function()
      local server <close> = web.serve(echo)
      for _, text in ipairs {
        "GET / HTTP/1.0\r\nConnection: keep-alive, close\r\n\r\n",
        get("/", "Connection: a,\tClose\t, b\r\n"),
        get("/", "Connection: close\r\nConnection: keep-alive\r\n"),
      } do
        local stream <close> = web.connect(server, text, text)
        assert.equal("close", web.read_response(stream).headers.connection)
        assert.equal("", stream:read_all())
      end
    end)

    it("keeps no request while it is idle", function()
      for _, options in ipairs { {}, { on_error = print, cancel_when_gone = true } } do
        local requests = setmetatable({}, { __mode = "k" })
        local server <close> = web.serve(function(request)
          requests[request] = true
          return 204
        end, options)
        local stream <close> = web.connect(server, get "/")
        assert.equal(204, web.read_response(stream).status)
        lull.sleep(0.01)
        collectgarbage()
        assert.is_nil(next(requests))
      end
    end)

    it("goes on in HTTP/1.1 after an offer to upgrade", function()
      local server <close> = web.serve(echo)
      local offer =
        "POST /1 HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\nx"
      local stream <close> = web.connect(server, offer, get "/2")
      assert.equal("/1x", web.read_response(stream).body)
      assert.equal("/2", web.read_response(stream).body)
    end)
  end)

  describe("serves curl", function()
    local large = ("0123456789abcde\n"):rep(256 * 1024)

    it("over TCP, with large bodies both ways, chunked or not", function()
      local server <close> = web.serve(echo)
      for _, field in ipairs { "X-Plain: 1", "Transfer-Encoding: chunked" } do
        local output = web.curl({ "-H", field, "--data-binary", "@-", server.url }, large)
        assert.is_true(output == "/" .. large)
      end
    end)

    it("on a connection that it reuses", function()
      local server <close> = web.serve(echo)
      local output = web.curl { "-w", " %{num_connects} ", server.url .. "/a", server.url .. "/b" }
      assert.equal("/a 1 /b 0 ", output)
    end)

    it("over a Unix socket", function()
      local folder <close> = command.folder()
      local _ <close> = web.serve(echo, nil, assert(net.listen_unix(folder / "socket")))
      assert.equal("/a", web.curl { "--unix-socket", folder / "socket", "http://localhost/a" })
    end)

    it("over TLS, also after a client that never shakes hands or speaks plain text", function()
      local made <close> = certificates.make()
      local listener = assert(net.listen("127.0.0.1", 0, { tls = made.server }))
      local server <close> = web.serve(echo, nil, listener)
      local _silent <close> = web.connect(server)
      local plain <close> = web.connect(server, get "/")
      assert.not_matches("HTTP", plain:read_all() or "")
      local url = "https://127.0.0.1:" .. server.port
      local output = web.curl({ "--cacert", made.ca, "--data-binary", "@-", url }, large)
      assert.is_true(output == "/" .. large)
    end)
  end)

  describe("ends", function()
    it("when the listener closes: idle connections at once, others after their response", function()
      local entered, release = lull.event(), lull.event()
      local server <close> = web.serve(function(request)
        if request.path == "/slow" then
          entered:set()
          release:wait()
        end
        return echo(request)
      end)
      local idle <close> = web.connect(server, get "/")
      assert.equal(200, web.read_response(idle).status)
      local halfway <close> =
        web.connect(server, "POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n")
      assert.equal(100, web.read_response(halfway).status)
      local busy <close> = web.connect(server, get "/slow")
      entered:wait()

      server.listener:close()
      assert.equal("", idle:read_all())
      assert(halfway:write "x")
      assert.equal("/x", web.read_response(halfway).body)
      assert.is_false(server.task:done())
      release:set()
      assert.equal("close", web.read_response(busy).headers.connection)
      server.task:await()
    end)

    it("after the request that a busy client has on its way #virtual", function()
      local server <close> = web.serve(echo)
      local busy <close> = web.connect(server, get "/", get "/")
      local silent <close> = web.connect(server)
      web.read_response(busy)
      web.read_response(busy)
      server.listener:close()
      lull.sleep(0.2)
      assert(busy:write(get "/last"))
      local response = web.read_response(busy)
      assert.same({ "/last", "close" }, { response.body, response.headers.connection })
      assert.equal("", silent:read_all())
      assert.equal(0.25, lull.now())
    end)

    it("after the requests that were waiting to be accepted", function()
      local server <close> = web.serve(echo, { max_connections = 1 })
      local first <close> = web.connect(server, get "/1")
      assert.equal("/1", web.read_response(first).body)
      local second <close> = web.connect(server, get "/2")
      assert.equal(0.05, lull.select(second, 0.05))
      server.listener:close()
      assert.equal("/2", web.read_response(second).body)
      server.task:await()
    end)

    it("when it is cancelled, and cancels its handlers", function()
      local entered, cleaned = lull.event(), false
      local server <close> = web.serve(function()
        local _ <close> = lull.defer(function()
          cleaned = true
        end)
        entered:set()
        lull.sleep(math.huge)
      end)
      local idle <close> = web.connect(server)
      local busy <close> = web.connect(server, get "/")
      entered:wait()
      server.task:cancel()
      assert.equal("cancelled", lull.kind(select(2, pcall(server.task.await, server.task))))
      assert.is_true(cleaned)
      assert.is_nil(busy:read())
      assert.is_nil(idle:read())
    end)
  end)

  describe("when a handler fails", function()
    local function run_with(handler_body)
      return command.script([[
        local web = require "spec.support.web"
        local function handler(request)
          if request.path == "/well" then return 200, "well" end
          ]] .. handler_body .. [[

        end
        lull.run(function()
          local server <close> = web.serve(handler)
          local other <close> = web.connect(server)
          local stream <close> = web.connect(server, "GET / HTTP/1.1\r\n\r\n")
          io.write((assert(stream:read_all()):gsub("date: [^\r]*\r\n", "")))
          assert(other:write "GET /well HTTP/1.1\r\n\r\n")
          io.write(web.read_response(other).body)
          server.listener:close()
          server.task:await()
        end)
      ]])
    end

    local answer = "HTTP/1.1 500 Internal Server Error\r\ncontent-type: text/plain\r\n"
      .. "content-length: 22\r\nconnection: close\r\n\r\ninternal server error\nwell"

    it("answers 500, prints the error with its stack, and serves the others", function()
      local result = run_with 'lull.sleep(0) error "a secret"'
      assert.same({ 0, answer }, { result.code, result.stdout }, result.stderr)
      assert.matches("script.lua:4: a secret.*script.lua:4: in ", result.stderr)
    end)

    for reply, complaint in pairs {
      ['200, "", { a = "b\\r\\nevil: 1" }'] = "header 'a' has a CR or LF in its value",
      ['200, "", { a = { "b", "c\\n" } }'] = "header 'a' has a CR or LF in its value",
      ['200, "", { ["a\\nb"] = "c" }'] = "a header has a CR or LF in its name",
      ['200, "", { a = "\\0" }'] = "header 'a' has a control character in its value",
      ['200, "", { ["a: b"] = "c" }'] = "'a: b' is not a valid header name",
      ['200, "", { "a: b" }'] = "header name: string expected, got number",
      ['200, "", { a = true }'] = "header 'a': string expected, got boolean",
      ['200, "", { a = { b = "c" } }'] = "header 'a': its table is not a list",
      ['200, "", "a"'] = "headers: table expected, got string",
      ["200, {}"] = "body: string expected, got table",
      ['"hello"'] = "status: integer expected, got string",
      ["101"] = "status 101 is not from 200 to 599",
      [""] = "status: integer expected, got nil",
    } do
      it(("refuses `return %s`"):format(reply), function()
        local result = run_with("return " .. reply)
        assert.same({ 0, answer }, { result.code, result.stdout }, result.stderr)
        local message = "script.lua:2: bad response from the handler of 'serve' (%s)"
        assert.matches(message:format(complaint), result.stderr, 1, true)
      end)
    end
  end)

  it("refuses bad arguments", function()
    local listener <close> = assert(net.listen("127.0.0.1", 0))
    for complaint, arguments in pairs {
      ["#1 to 'serve' (lull.Listener expected, got number)"] = { 80, echo },
      ["#2 to 'serve' (function expected, got nil)"] = { listener },
      ["#3 to 'serve' (unknown option 'idel')"] = { listener, echo, { idel = 1 } },
      ["option 'max_connections' must be"] = { listener, echo, { max_connections = 0 } },
      ["option 'idle' must be above 0"] = { listener, echo, { idle = 0 } },
      ["option 'max_body' must be a whole number"] = { listener, echo, { max_body = -1 } },
      ["option 'max_header' must be a whole number"] = { listener, echo, { max_header = 0 / 0 } },
    } do
      assert.matches(complaint, select(2, pcall(http.serve, table.unpack(arguments))), 1, true)
    end
  end)

  it("does not load libcurl, and may be left running at exit", function()
    local result = command.script(
      [[
      local web = require "spec.support.web"
      local server = web.serve(function() return 200, ("x"):rep(1 << 24) end)
      local halfway = web.connect(server, "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc")
      local unread = web.connect(server, "GET / HTTP/1.1\r\n\r\n")
      print(unread:read_line(), (io.open "/proc/self/maps":read "a":find "libcurl"))
      os.exit(0, true)
    ]],
      "--slow",
      "0"
    )
    assert.same({ code = 0, stdout = "HTTP/1.1 200 OK\tnil\n", stderr = "" }, result)
  end)
end)
