local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local fs = require "lull.fs"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local web = require "spec.support.web"

local GET = "GET / HTTP/1.1\r\n\r\n"
local POST = "POST / HTTP/1.1\r\n"
local CHUNKED = POST .. "Transfer-Encoding: chunked\r\n\r\n"
local LARGE = ("0123456789abcde\n"):rep(256 * 1024)

local function post(body, length)
  return ("%sContent-Length: %d\r\n\r\n%s"):format(POST, length or #body, body)
end

-- A server that keeps the errors of its handler in `errors`.
local function serve(handler, options)
  local errors = {}
  options = options or {}
  options.on_error = function(err)
    errors[#errors + 1] = err
  end
  local server = web.serve(handler, options)
  server.errors = errors
  return server
end

local function answering(body, headers, options)
  return serve(function()
    return 200, body, headers
  end, options)
end

local function writing(...)
  local pieces = { ... }
  return function(out)
    for _, piece in ipairs(pieces) do
      assert(out:write(piece))
    end
  end
end

-- The headers of the response to `text`, and all that follows them.
local function ask(server, text)
  local stream <close> = web.connect(server, text)
  stream:shutdown()
  local _, headers = web.read_head(stream)
  return headers, assert(stream:read_all())
end

-- The client's connection must be reset, and the server must have had this error.
local function assert_aborted(server, text, complaint)
  local stream <close> = web.connect(server, text)
  assert.equal("ECONNRESET", select(3, stream:read_all()))
  server.listener:close()
  server.task:await()
  assert.equal(1, #server.errors)
  assert.matches(complaint, server.errors[1], 1, true)
end

describe("a body that is a function", function()
  it("is sent in chunks, of which an empty write makes none", function()
    local server <close> = answering(writing("ab", "", "0123456789"))
    local headers, rest = ask(server, GET)
    assert.equal("chunked", headers["transfer-encoding"])
    assert.equal("2\r\nab\r\na\r\n0123456789\r\n0\r\n\r\n", rest)
  end)

  it("is sent as it is with a length, and to HTTP/1.0", function()
    local measured <close> = answering(writing("ab", "c"), { ["Content-Length"] = 3 })
    local headers, rest = ask(measured, GET)
    assert.same({ "3", "abc" }, { headers["content-length"], rest })
    local server <close> = answering(writing("ab", "c"))
    headers, rest = ask(server, "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
    assert.same({ "close", "abc" }, { headers.connection, rest })
  end)

  it("leaves the connection for the next request, also if it closes its stream", function()
    local server <close> = answering(function(out)
      assert(out:write("a", 1))
      assert(out:close())
    end)
    assert.equal("a11a10", web.curl { "-w", "%{num_connects}", server.url, server.url })
  end)

  it("sends its head, and each write, at once", function()
    local items = lull.queue()
    local server <close> = answering(function(out)
      for item in items:items() do
        assert(out:write(item))
      end
    end)
    local stream <close> = web.connect(server, GET)
    assert.equal("HTTP/1.1 200 OK", (web.read_head(stream)))
    items:put "x"
    assert.equal("1\r\nx\r\n", stream:read_exactly(6))
  end)

  it("is not called for HEAD", function()
    local server <close> = answering(error, { ["content-length"] = 7 })
    local headers, rest = ask(server, "HEAD / HTTP/1.1\r\n\r\n")
    assert.same({ "7", "", {} }, { headers["content-length"], rest, server.errors })
  end)

  it("writes a large piece whole", function()
    local server <close> = answering(writing(LARGE, "end"))
    assert.is_true(web.curl { server.url } == LARGE .. "end")
  end)

  it("waits for a client that does not read, and drops it after `idle` #virtual", function()
    local outcome, written = lull.future(), 0
    local server <close> = answering(function(out)
      while out:write(LARGE) do
        written = written + #LARGE
      end
      outcome:resolve(select(3, out:write "x"))
    end, nil, { idle = 10 })
    local _ <close> = web.connect(server, GET)
    assert.equal("ETIMEDOUT", outcome:await())
    assert.is_true(lull.now() >= 10 and written < 32 << 20)
  end)

  it("cannot be written once it has returned", function()
    local kept
    local server <close> = answering(function(out)
      kept = out
    end)
    assert.equal("0\r\n\r\n", select(2, ask(server, GET)))
    assert.equal("EBADF", select(3, kept:write "late"))
  end)

  it("is not blamed for asserting a write to a client that has left", function()
    local server <close> = answering(function(out)
      while true do
        local _, message = out:write "x"
        if message then error(message) end
        lull.sleep(0.001)
      end
    end)
    local stream = web.connect(server, GET)
    assert(stream:read())
    stream:abort()
    server.listener:close()
    server.task:await()
    assert.same({}, server.errors)
  end)

  describe("aborts the connection", function()
    local function failing(out)
      local _ <close> = out
      out:write "a"
      error "broken"
    end

    for name, case in pairs {
      ["if it raises"] = { failing, complaint = "broken" },
      ["if it raises for HTTP/1.0"] = { failing, complaint = "broken", version = "1.0" },
      ["if it fails"] = { load "return nil, 'no rows'", complaint = "no rows" },
      ["if it is too short"] = { writing "a", length = 2, complaint = "shorter than its" },
      ["if it is too long"] = { writing("a", "bc"), length = 2, complaint = "longer than its" },
    } do
      it(name, function()
        local server <close> = answering(case[1], { ["content-length"] = case.length })
        assert_aborted(
          server,
          ("GET / HTTP/%s\r\n\r\n"):format(case.version or "1.1"),
          case.complaint
        )
      end)
    end

    it("if the server is cancelled", function()
      local server <close> = answering(function()
        lull.sleep(math.huge)
      end)
      local stream <close> = web.connect(server, "GET / HTTP/1.0\r\n\r\n")
      web.read_head(stream)
      server.task:cancel()
      assert.equal("ECONNRESET", select(3, stream:read_all()))
    end)
  end)

  it("gets 500 for a length that is not one number", function()
    for _, length in ipairs { "x", -1, "", { 1, 1 }, ("9"):rep(30) } do
      local server <close> = answering(print, { ["content-length"] = length })
      assert.equal("internal server error\n", select(2, ask(server, GET)))
      assert.matches("'content-length' is not one whole number", server.errors[1], 1, true)
    end
  end)
end)

describe("a body that is a Stream", function()
  it("is copied and closed, and closed also if it is not sent", function()
    local folder <close> = command.folder()
    assert(fs.write(folder / "file", LARGE))
    local file
    local server <close> = serve(function(request)
      file = assert(fs.open(folder / "file"))
      return 200, file, { a = request.query.header }
    end)
    assert.is_true(web.curl { server.url } == LARGE)
    for _, text in ipairs { GET, "HEAD / HTTP/1.1\r\n\r\n", "GET /?header=%0A HTTP/1.1\r\n\r\n" } do
      ask(server, text)
      assert.equal("EBADF", select(3, file:read()))
    end
  end)

  it("may be a child's output", function()
    local child <close> = assert(process.spawn({ "echo", "hi" }, { stdout = "pipe" }))
    local server <close> = answering(child.stdout)
    assert.equal("hi\n", web.curl { server.url })
  end)

  it("aborts the connection if reading it fails", function()
    local source = assert(fs.open "/dev/null")
    source:close()
    local server <close> = answering(source)
    assert_aborted(server, GET, "the stream is closed")
  end)
end)

describe("the option stream", function()
  -- Answers with the body, or with the code of the failure to read it.
  local function read_body(request)
    local body, _, code = request.body:read_all()
    return 200, body or code
  end

  local function body_for(text, options)
    options = options or {}
    options.stream = true
    local server <close> = serve(read_body, options)
    local headers, rest = ask(server, text)
    return rest, headers.connection
  end

  it("makes every body a Stream", function()
    assert.same({ "" }, { body_for(GET) })
    assert.same({ "abc" }, { body_for(post "abc") })
    assert.same({ "abc" }, { body_for(CHUNKED .. "1\r\na\r\n2\r\nbc\r\n0\r\nA: b\r\n\r\n") })
  end)

  it("gives what has come before the rest is sent", function()
    local server <close> = serve(function(request)
      return 200, request.body
    end, { stream = true })
    local stream <close> = web.connect(server, post("a", 2))
    web.read_head(stream)
    assert.equal("1\r\na\r\n", stream:read_exactly(6))
    assert(stream:write("b", GET))
    assert.equal("1\r\nb\r\n0\r\n\r\n", stream:read_exactly(11))
    assert.equal("HTTP/1.1 200 OK", (web.read_head(stream)))
  end)

  it("echoes a large upload, while it watches for the client to leave", function()
    local server <close> = serve(function(request)
      return 200, request.body
    end, { stream = true, cancel_when_gone = true })
    assert.is_true(web.curl({ "--data-binary", "@-", server.url }, LARGE) == LARGE)
  end)

  it("never makes a bad body look whole", function()
    assert.same({ "EPROTO", "close" }, { body_for(post("ab", 3)) })
    assert.same({ "EPROTO", "close" }, { body_for(CHUNKED .. "1\r\na\r\n") })
    assert.same({ "EPROTO", "close" }, { body_for(CHUNKED .. "1\r\nab\r\n0\r\n\r\n") })
  end)

  it("applies max_body only if it is given", function()
    assert.equal("EPROTO", (body_for(post("", 1 << 40))))
    assert.equal("the body is too large\n", (body_for(post "abc", { max_body = 2 })))
    assert.equal("EMSGSIZE", (body_for(CHUNKED .. "2\r\nab\r\n1\r\n", { max_body = 2 })))
  end)

  it("answers with the body's refusal for a handler that raises over it", function()
    local server <close> = serve(function(request)
      assert(request.body:read_all())
    end, { stream = true, max_body = 1 })
    local stream <close> = web.connect(server, CHUNKED, "2\r\n")
    assert.equal(413, web.read_response(stream).status)
  end)

  it("fails a read after `idle` #virtual", function()
    local server <close> = serve(read_body, { stream = true, idle = 10 })
    local stream <close> = web.connect(server, post("a", 2))
    assert.same({ "ETIMEDOUT", 10 }, { web.read_response(stream).body, lull.now() })
  end)

  it("sends 100 Continue at the first read, and none without one", function()
    local server <close> = serve(function(request)
      if request.headers.authorization then return read_body(request) end
      return 401
    end, { stream = true })
    local head = POST .. "Expect: 100-continue\r\nContent-Length: 1\r\n"
    local refused <close> = web.connect(server, head, "\r\n")
    local response = web.read_response(refused)
    assert.same({ 401, "close" }, { response.status, response.headers.connection })
    local stream <close> = web.connect(server, head, "Authorization: a\r\n\r\n")
    assert.equal(100, web.read_response(stream).status)
    assert(stream:write "x")
    assert.equal("x", web.read_response(stream).body)
  end)

  it("passes over a small body that is left unread, and ends after a large one", function()
    local paths, kept = {}, nil
    local server <close> = serve(function(request)
      paths[#paths + 1], kept = request.path, request.body
      return 204
    end, { stream = true })
    local inner = "GET /inner HTTP/1.1\r\n\r\n"
    local stream <close> = web.connect(server, post(inner), post(LARGE), GET)
    assert.is_nil(web.read_response(stream).headers.connection)
    assert.equal("close", web.read_response(stream).headers.connection)
    assert.same({ "", { "/", "/" } }, { stream:read_all(), paths })
    assert.equal("EBADF", select(3, kept:read()))
  end)

  it("may be a function of the head", function()
    local server <close> = serve(function(request)
      return 200, type(request.body)
    end, {
      stream = function(request)
        assert(request.body == nil and request.method ~= "DELETE", "undecided")
        return request.method == "PUT"
      end,
    })
    local function response_to(text)
      local stream <close> = web.connect(server, text)
      return web.read_response(stream)
    end
    assert.equal("string", response_to(GET).body)
    assert.equal("string", response_to(post(LARGE)).body)
    assert.equal(413, response_to(post("", 17 << 20)).status)
    assert.equal("userdata", response_to((post("", 17 << 20):gsub("POST", "PUT"))).body)
    assert.equal(500, response_to("DELETE / HTTP/1.1\r\n\r\n").status)
  end)
end)

describe("request.gone", function()
  for _, way in ipairs { "close", "abort" } do
    it("is set by the client's " .. way .. ", and not by its next request", function()
      local asked, seen = lull.future(), lull.event()
      local server <close> = serve(function(request)
        asked:resolve(request.gone)
        request.gone:wait()
        seen:set()
        return 204
      end)
      local stream = web.connect(server, GET)
      local gone = asked:await()
      assert(stream:write(GET))
      lull.sleep(0.01)
      assert.is_false(gone:is_set())
      server.listener:close()
      stream[way](stream)
      seen:wait()
    end)
  end

  it("is set at first sight if the client has left, or the connection has ended", function()
    local asked, release = lull.queue(), lull.event()
    local server <close> = serve(function(request)
      asked:put(request)
      release:wait()
      return 204
    end)
    web.connect(server, GET):close()
    local request = asked:get()
    lull.sleep(0.05)
    assert.is_true(request.gone:is_set())
    release:set()
    ask(server, GET)
    assert.is_true(asked:get().gone:is_set())
  end)

  it("cancels the handler or its body, with cancel_when_gone", function()
    local steps = lull.queue()
    local function hang()
      local _ <close> = lull.defer(function()
        steps:put "cancelled"
      end)
      steps:put "begun"
      lull.sleep(math.huge)
    end
    for _, handler in ipairs {
      hang,
      function()
        return 200, hang
      end,
    } do
      local server <close> = serve(handler, { cancel_when_gone = true })
      local stream = web.connect(server, GET)
      assert.equal("begun", steps:get())
      stream:close()
      assert.equal("cancelled", steps:get())
      server.listener:close()
      server.task:await()
      assert.same({}, server.errors)
    end
  end)
end)

describe("request:json", function()
  it("decodes a body of either kind, or says what is wrong", function()
    for _, stream in ipairs { false, true } do
      local server <close> = serve(function(request)
        local value, _, code = request:json()
        return 200, value and value.id or code
      end, { stream = stream })
      assert.equal("9007199254740993", select(2, ask(server, post '{"id": 9007199254740993}')))
      assert.equal("EINVAL", select(2, ask(server, post "{")))
    end
  end)
end)

describe("streamed bodies", function()
  it("work over TLS", function()
    local made <close> = certificates.make()
    local listener = assert(net.listen("127.0.0.1", 0, { tls = made.server }))
    local server <close> = web.serve(function(request)
      return 200, request.body
    end, { stream = true, cancel_when_gone = true }, listener)
    local url = "https://127.0.0.1:" .. server.port
    assert.is_true(web.curl({ "--cacert", made.ca, "--data-binary", "@-", url }, LARGE) == LARGE)
  end)

  it("lose nothing to reads and writes that time out", function()
    local server <close> = serve(function(request)
      local pieces = {}
      repeat
        local is_in_time, data = lull.within(0.0001, request.body.read, request.body)
        pieces[#pieces + 1] = data
      until is_in_time and not data
      return 200,
        function(out)
          lull.within(0.0001, out.write, out, table.concat(pieces):rep(3))
          assert(out:write "end")
        end
    end, { stream = true })
    assert.is_true(web.curl({ "--data-binary", "@-", server.url }, LARGE) == LARGE:rep(3) .. "end")
  end)

  it("may be left waiting when the program ends", function()
    local source = [[
      local web = require "spec.support.web"
      local function stall(request)
        lull.spawn({ daemon = true }, request.body.read, request.body)
        local _ = request.gone
        return 200, function(out) out:write(("x"):rep(1 << 24)) end
      end
      local listener = assert(require("lull.net").listen("127.0.0.1", 0))
      lull.spawn({ daemon = true }, require("lull.http").serve, listener, stall, { stream = true })
      local stream = web.connect(listener, "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n")
      print(stream:read_line())
    ]]
    for _, ending in ipairs { "", "os.exit(0, true)" } do
      local result = command.script(source .. ending, "--slow", "0")
      assert.same({ code = 0, stdout = "HTTP/1.1 200 OK\n", stderr = "" }, result)
    end
  end)
end)

describe("a request", function()
  it("can be given to a worker", function()
    local server <close> = serve(function(request)
      assert(request.gone)
      return 200,
        lull.to_thread(function(copy)
          return copy.body .. tostring(copy.gone)
        end, request)
    end)
    assert.equal("anil", select(2, ask(server, post "a")))
  end)
end)

describe("the option on_error", function()
  local function run_with(on_error)
    local source = [[
      local web = require "spec.support.web"
      local server <close> = web.serve(function() error { code = 7 } end, { on_error = %s })
      local stream <close> = web.connect(server, "GET /a HTTP/1.1\r\n\r\n")
      local response = web.read_response(stream)
      io.write(response.status, " ", response.body)
      server.listener:close()
      server.task:await()
    ]]
    return command.script(source:format(on_error), "--slow", "0")
  end

  it("takes the error in place of the report, and may answer", function()
    local result = run_with "function(err, request) return 503, err.code .. request.path end"
    assert.same({ code = 0, stdout = "503 7/a", stderr = "" }, result)
    result = run_with "function() end"
    assert.same({ code = 0, stdout = "500 internal server error\n", stderr = "" }, result)
  end)

  it("is reported if it fails itself", function()
    local result = run_with "function() error 'no log' end"
    assert.equal("500 internal server error\n", result.stdout)
    assert.matches("no log", result.stderr)
  end)
end)
