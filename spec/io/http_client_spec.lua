local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local web = require "spec.support.web"

local function ok(body, fields)
  return ("HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s"):format(fields or "", #body, body)
end

-- A server that keeps what it is asked in `requests`, and redirects as the query says.
local function recorder()
  local requests = {}
  local server = web.serve(function(request)
    requests[#requests + 1] = request
    local status = math.tointeger(tonumber(request.query.status or "200"))
    return status, "from " .. request.path, { location = request.query.to }
  end)
  server.requests = requests
  return server
end

local function redirect(server, status, location)
  return ("%s/start?status=%d&to=%s"):format(server.url, status, http.escape(location))
end

local function assert_fails(code, text, response, message, actual_code)
  assert.is_nil(response)
  assert.equal(code, actual_code, message)
  assert.matches(text, message, 1, true)
end

local function gzip(text)
  return assert(process.run({ "gzip" }, { stdin = text })).stdout
end

describe("the HTTP client", function()
  describe("sends", function()
    it("a GET with its headers", function()
      local server <close> = recorder()
      local headers = { ["X-Number"] = 7, ["x-empty"] = "", a = { "1", "2" }, Accept = "text/html" }
      assert(http.get(server.url .. "/a b/я?q=я 1#part", { headers = headers }))
      local request = server.requests[1]
      assert.same({ "GET", "/a%20b/%D1%8F?q=%D1%8F%201" }, { request.method, request.target })
      assert.matches("gzip", request.headers["accept-encoding"])
      assert.matches("^lull/%d", request.headers["user-agent"])
      request.headers["accept-encoding"], request.headers["user-agent"] = nil, nil
      assert.same({
        host = "127.0.0.1:" .. server.port,
        accept = "text/html",
        a = "1, 2",
        ["x-number"] = "7",
        ["x-empty"] = "",
      }, request.headers)
    end)

    it("a POST of any bytes, at once, with no type but the caller's", function()
      local server <close> = recorder()
      local body = ("a\0b\r\n"):rep(1 << 20)
      assert(http.post(server.url, body))
      assert(http.post(server.url, "", { headers = { ["Content-Type"] = "text/csv" } }))
      local large, empty = table.unpack(server.requests)
      assert.is_true(large.method == "POST" and large.body == body)
      assert.same({}, { large.headers["content-type"], large.headers.expect })
      assert.same({ "", "text/csv" }, { empty.body, empty.headers["content-type"] })
    end)

    it("any method", function()
      local server <close> = recorder()
      for _, case in ipairs {
        { {}, "GET" },
        { { body = "ab" }, "POST", "2" },
        { { method = "put" }, "PUT", "0" },
        { { method = "DELETE" }, "DELETE" },
        { { method = "GET", body = "a" }, "GET", "1" },
        { { method = "HEAD", max_body = 1 }, "HEAD" },
      } do
        case[1].url = server.url
        assert.equal(case[2] == "HEAD" and "" or "from /", assert(http.request(case[1])).body)
        local request = table.remove(server.requests)
        assert.same({ case[2], case[3] }, { request.method, request.headers["content-length"] })
      end
    end)

    it("its own framing, whatever the caller says", function()
      local server <close> = recorder()
      local headers = { ["Content-Length"] = 1, ["Transfer-Encoding"] = "chunked" }
      assert.equal(200, assert(http.post(server.url, "abc", { headers = headers })).status)
      assert.equal("abc", server.requests[1].body)
    end)

    it("many requests at once", function()
      local count, all_here = 0, lull.event()
      local server <close> = web.serve(function(request)
        count = count + 1
        if count == 100 then all_here:set() end
        all_here:wait()
        return 200, request.query.n
      end)
      local numbers = { n = 100 }
      for n = 1, 100 do
        numbers[n] = tostring(n)
      end
      local bodies = lull.map(numbers, function(n)
        return assert(http.get(server.url .. "/?n=" .. n)).body
      end, { limit = 100 })
      assert.same(numbers, bodies)
    end)

    it("on a connection that it reuses, or on a new one if the server has closed that", function()
      local connections, closed = 0, lull.event()
      local server <close> = web.serve_raw(function(stream)
        connections = connections + 1
        for _ = 1, 3 do
          if web.read_head(stream) then stream:write(ok(tostring(connections))) end
        end
        stream:close()
        closed:set()
      end)
      for _ = 1, 3 do
        assert.equal("1", assert(http.get(server.url)).body)
      end
      closed:wait()
      assert.equal("2", assert(http.get(server.url)).body)
    end)

    it("on sockets that a child process does not inherit", function()
      local server <close> = web.serve(function()
        local pipe <close> = assert(io.popen "ls -l /proc/self/fd/ </dev/null 2>&1")
        return 200, pipe:read "a"
      end)
      assert.not_matches("socket:", assert(http.get(server.url)).body)
    end)
  end)

  describe("returns", function()
    it("any status, with headers in lower case, joined or listed", function()
      local server <close> = web.serve_text(
        "HTTP/1.1 103 Early Hints\r\nLink: early\r\n\r\n"
          .. "HTTP/1.1 503 Busy: very\r\nVary: a\r\nVARY:b \r\nSet-Cookie: x=1, y\r\nEmpty:\r\n"
          .. "Folded: a\r\n\tb\r\nTransfer-Encoding: chunked\r\n\r\n"
 .. "3\r\na\0b\r\n0\r\nLate: 1\r\n\r\n"
      )
      assert.same({
        status = 503,
        url = server.url .. "/",
        body = "a\0b",
        headers = {
          vary = "a, b",
          ["set-cookie"] = { "x=1, y" },
          empty = "",
          folded = "a b",
          ["transfer-encoding"] = "chunked",
        },
      }, http.get(server.url))
    end)

    it("a body that ends with its connection", function()
      local server <close> = web.serve_text "HTTP/1.0 200 OK\r\n\r\nall of it"
      assert.equal("all of it", assert(http.get(server.url)).body)
    end)

    it("pages, redirects and errors of Python's http.server", function()
      local folder <close> = command.folder()
      command.write_file(folder / "мой файл.txt", "hello")
      command.run { "mkdir", folder / "inner" }
      local python <close> = assert(
        process.spawn(
          { "python3", "-u", "-m", "http.server", "--bind", "127.0.0.1", "0" },
          { cwd = folder.path, stdout = "pipe", stderr = "null" }
        )
      )
      local url = "http://127.0.0.1:" .. python.stdout:read_line():match "port (%d+)"
      local page = assert(http.get(url .. "/мой файл.txt"))
      assert.same(
        { 200, "hello", "text/plain" },
        { page.status, page.body, page.headers["content-type"] }
      )
      assert.equal(url .. "/inner/", assert(http.get(url .. "/inner")).url)
      assert.equal(404, assert(http.get(url .. "/absent")).status)
    end)
  end)

  describe("limits", function()
    it("the body to max_body, counted after decompression", function()
      local text = ("x"):rep(1 << 20)
      local server <close> =
        web.serve_text(ok(gzip(text), "Content-Encoding: gzip\r\nConnection: close\r\n"))
      assert.is_true(assert(http.get(server.url, { max_body = #text })).body == text)
      assert_fails("EMSGSIZE", "max_body", http.get(server.url, { max_body = #text - 1 }))
    end)

    it("a declared length, before the body comes", function()
      local server <close> = web.serve_raw(function(stream)
        stream:write "HTTP/1.1 200 OK\r\nContent-Length: 268435457\r\n\r\n"
        stream:read_all()
      end)
      assert_fails("EMSGSIZE", "268435456 bytes", http.get(server.url))
    end)

    for name, piece in pairs { body = "\r\n", headers = "A: b\r\n" } do
      it("endless " .. name, function()
        local server <close> = web.serve_raw(function(stream)
          stream:write "HTTP/1.1 200 OK\r\n"
          repeat
          until not stream:write(piece:rep(1000))
        end)
        assert_fails("EMSGSIZE", "the " .. name, http.get(server.url, { max_body = 1e6 }))
      end)
    end
  end)

  describe("on a redirect", function()
    it("gives the last response and its URL", function()
      local server <close> = recorder()
      local response = assert(http.get(redirect(server, 302, "a/../b c?x=1"), { max_body = 9 }))
      assert.same({ "from /b c", server.url .. "/b%20c?x=1" }, { response.body, response.url })
      assert.is_nil(response.headers.location)
    end)

    it("changes the method as browsers do", function()
      local server <close> = recorder()
      for _, case in ipairs {
        { 301, "POST", "GET" },
        { 302, "POST", "GET" },
        { 302, "PUT", "PUT" },
        { 303, "PUT", "GET" },
        { 307, "POST", "POST" },
        { 308, "POST", "POST" },
      } do
        local url, headers = redirect(server, case[1], "/end"), { ["Content-Type"] = "a/b" }
        assert(http.request { url = url, method = case[2], body = "data", headers = headers })
        local last = table.remove(server.requests)
        assert.same(
          case[3] == "GET" and { "GET", "" } or { case[3], "data", "a/b" },
          { last.method, last.body, last.headers["content-type"] }
        )
      end
    end)

    it("follows as many as it may, or none", function()
      local server <close> = recorder()
      local twice = redirect(server, 302, redirect(server, 302, "/end"))
      assert.equal(200, assert(http.get(twice, { redirects = 2 })).status)
      assert_fails("ELOOP", "more than 1 redirects", http.get(twice, { redirects = 1 }))
      assert.equal(302, assert(http.get(twice, { redirects = 0 })).status)
      assert.equal(302, assert(http.get(server.url .. "/?status=302")).status)
    end)

    it("gives up on a circle after 10", function()
      local server <close> = recorder()
      assert_fails("ELOOP", "more than 10 redirects", http.get(redirect(server, 302, "#again")))
      assert.equal(11, #server.requests)
    end)

    it("refuses another scheme", function()
      local folder <close> = command.folder()
      command.write_file(folder / "private", "private")
      local server <close> = recorder()
      for _, location in ipairs { "file://" .. folder / "private", "FTP://127.0.0.1:" .. server.port } do
        local text = "refused a redirect to " .. location
        assert_fails("EPROTONOSUPPORT", text, http.get(redirect(server, 302, location)))
      end
    end)

    it("keeps credentials within their origin", function()
      local first <close> = recorder()
      local second <close> = recorder()
      local headers = { Authorization = "a", Cookie = "b", ["X-Api-Key"] = "c", Accept = "d" }
      local function last_seen_by(server, url)
        assert(http.get(url, { headers = headers }))
        local seen = server.requests[#server.requests].headers
        return { seen.authorization, seen.cookie, seen["x-api-key"], seen.accept }
      end
      assert.same({ "a", "b", "c", "d" }, last_seen_by(first, redirect(first, 307, "/end")))
      assert.same({ [4] = "d" }, last_seen_by(second, redirect(first, 307, second.url)))
      assert.same(
        { [4] = "d" },
        last_seen_by(first, redirect(first, 307, "//localhost:" .. first.port))
      )
      assert.same(
        { [4] = "d" },
        last_seen_by(first, redirect(first, 307, redirect(second, 307, first.url)))
      )
    end)

    it("does the same for a password in the URL", function()
      local first <close> = recorder()
      local second <close> = recorder()
      local function authorization_at(server, location)
        assert(http.get((redirect(first, 302, location):gsub("//", "//user:secret@", 1))))
        return server.requests[#server.requests].headers.authorization
      end
      assert.equal("Basic dXNlcjpzZWNyZXQ=", authorization_at(first, "/end"))
      assert.is_nil(authorization_at(second, second.url))
      assert.is_nil(authorization_at(second, "//127.0.0.1:" .. second.port))
    end)
  end)

  describe("when it is cancelled", function()
    for name, call in pairs {
      get = http.get,
      post = function(url)
        return http.post(url, "")
      end,
      request = function(url)
        return http.request { url = url, timeout = 1000 }
      end,
    } do
      it(("in %s, hangs up, and never gives the reply to the next request"):format(name), function()
        local asked, cancelled, hung_up = lull.event(), lull.event(), lull.event()
        local server <close> = web.serve_raw(function(stream)
          for line in web.read_head, stream do
            if line:find "/first" then
              asked:set()
              cancelled:wait()
              stream:write(ok "first")
              stream:read_all()
              return hung_up:set()
            end
            stream:write(ok "other")
          end
        end)
        assert(call(server.url))
        local task = lull.spawn(call, server.url .. "/first")
        asked:wait()
        task:cancel()
        assert.equal("cancelled", lull.kind(select(2, pcall(task.await, task))))
        cancelled:set()
        assert.equal("other", assert(call(server.url)).body)
        hung_up:wait()
      end)
    end

    it("at any turn, goes on working", function()
      local server <close> = recorder()
      for turns = 0, 12 do
        local task = lull.spawn(http.get, "http://localhost:" .. server.port .. "/first")
        for _ = 1, turns do
          lull.sleep(0)
        end
        task:cancel()
        lull.gather_settled(task)
        assert.equal("from /next", assert(http.get(server.url .. "/next")).body)
      end
    end)
  end)

  describe("#virtual", function()
    local function slow_redirects()
      return web.serve(function()
        lull.sleep(4)
        return 302, "", { location = "/" }
      end)
    end

    it("fails with ETIMEDOUT at its timeout, which covers every redirect", function()
      local server <close> = slow_redirects()
      assert_fails("ETIMEDOUT", server.url .. ": timed out", http.get(server.url, { timeout = 10 }))
      assert.equal(10, lull.now())
    end)

    it("lets an outer timeout be raised", function()
      local server <close> = slow_redirects()
      local _, problem = pcall(lull.timeout, 1, http.get, server.url, { timeout = 10 })
      assert.same({ "timeout", 1 }, { lull.kind(problem), lull.now() })
    end)
  end)

  describe("fails, naming the URL,", function()
    it("when nothing listens, and hides the password", function()
      local listener = assert(net.listen("127.0.0.1", 0))
      local place = "127.0.0.1:" .. listener.port
      listener:close()
      assert_fails(
        "ECONNREFUSED",
        "http://me:***@" .. place,
        http.get("http://me:se:cret@" .. place)
      )
    end)

    it("when the server resets", function()
      local server <close> = web.serve_raw(function(stream)
        web.read_head(stream)
        stream:abort()
      end)
      assert_fails("ECONNRESET", server.url, http.get(server.url))
    end)

    for name, case in pairs {
      ["absent"] = { "EOF", "" },
      ["cut short in its head"] = { "EOF", "HTTP/1.1 200 OK\r\nA: b\r\n" },
      ["cut short in its body"] = { "EOF", ok("hello"):sub(1, -2) },
      ["not HTTP"] = { "EPROTO", "SSH-2.0-server\r\n" },
      ["badly compressed"] = { "EPROTO", ok("this is not gzip", "Content-Encoding: gzip\r\n") },
    } do
      it("when the response is " .. name, function()
        local server <close> = web.serve_text(case[2])
        assert_fails(case[1], server.url, http.get(server.url))
      end)
    end

    it("when it is not a URL of HTTP", function()
      local folder <close> = command.folder()
      assert_fails("EPROTONOSUPPORT", folder.path, http.get("file://" .. folder.path))
      assert_fails("EPROTONOSUPPORT", "only http:// and https://", http.get "/page")
      assert_fails("EINVAL", "http://[: ", http.get "http://[")
      local server <close> = recorder()
      assert_fails("EINVAL", "/%0D%0AA: b", http.get(server.url .. "/\r\nA: b"))
      assert_fails("EINVAL", "/%00", http.get(server.url .. "/\0"))
    end)
  end)

  describe("over TLS", function()
    local made
    setup(function()
      made = certificates.make()
    end)
    teardown(function()
      made:close()
    end)

    local function openssl_server(pair)
      local words = { "openssl", "s_server", "-www", "-accept", "127.0.0.1:0" }
      table.move({ "-cert", pair.cert, "-key", pair.key }, 1, 4, #words + 1, words)
      local child =
        assert(process.spawn(words, { stdin = "null", stdout = "pipe", stderr = "null" }))
      for line in child.stdout:lines() do
        local place = line:match "^ACCEPT (%S+)"
        if place then return child, "https://" .. place end
      end
    end

    it("trusts the authority that it is given", function()
      local _ <close>, url = openssl_server(made.server)
      assert.matches("s_server", assert(http.get(url, { ca = made.ca })).body)
      assert_fails("ETLS", made.ca .. ".absent", http.get(url, { ca = made.ca .. ".absent" }))
    end)

    it("does not lend a trusted connection to a request that lacks the trust", function()
      local listener = assert(net.listen("127.0.0.1", 0, { tls = made.server }))
      local _ <close> = web.serve(function()
        return 200, "hello"
      end, nil, listener)
      local url = "https://localhost:" .. listener.port
      assert.equal("hello", assert(http.get(url, { ca = made.ca })).body)
      assert_fails("ECERT", "issuer", http.get(url))
    end)

    for kind, text in pairs {
      wrong_host = "host name",
      expired = "expired",
      untrusted = "self-signed",
    } do
      it("says what is wrong with a certificate: " .. kind, function()
        local _ <close>, url = openssl_server(made[kind])
        assert_fails("ECERT", text, http.get(url, { ca = made.ca }))
      end)
    end
  end)

  describe("in a process of its own", function()
    local function run(environment, source)
      local words = { "env", "-u", "no_proxy", "-u", "NO_PROXY", "-u", "ALL_PROXY", "all_proxy=" }
      local script = 'local lull, http = require "lull", require "lull.http" ' .. source
      table.move({ environment, command.lull, "-e", script }, 1, 4, #words + 1, words)
      local result = assert(process.run(words))
      assert.same({ 0, "" }, { result.code, result.stderr })
      return result.stdout
    end

    it("uses http_proxy, but not for loopback", function()
      local proxy <close> = recorder()
      local direct <close> = recorder()
      local source = ('assert(http.get "http://site.invalid/a") assert(http.get %q)'):format(
        direct.url
      )
      run("http_proxy=" .. proxy.url, source)
      assert.same({ 1, 1 }, { #proxy.requests, #direct.requests })
      assert.equal("http://site.invalid/a", proxy.requests[1].target)
    end)

    it("fails on a name that cannot be resolved", function()
      -- A label this long is refused without asking any name server.
      local source = 'io.write((select(3, http.get("http://" .. ("x"):rep(70) .. ".invalid"))))'
      assert.equal("EAI_NONAME", run("http_proxy=", source))
    end)

    for _, ending in ipairs { "", "os.exit(0)", "os.exit(0, true)" } do
      it(("ends with a request in flight: `%s`"):format(ending), function()
        local asked = lull.event()
        local server <close> = web.serve(function(request)
          if request.path == "/asked" then return 200, asked:wait() and "" end
          asked:set()
          lull.sleep(math.huge)
        end)
        local source =
          "lull.spawn({ daemon = true }, http.get, %q) io.write(http.get(%q).status) %s"
        assert.equal(
          "200",
          run("http_proxy=", source:format(server.url, server.url .. "/asked", ending))
        )
      end)
    end
  end)

  it("refuses misuse at the caller's line, and sends nothing", function()
    local server <close> = recorder()
    local url = server.url
    for complaint, call in pairs {
      ["#1 to 'get' (string expected, got nil)"] = { http.get },
      ["#2 to 'get' (unknown option 'body')"] = { http.get, url, { body = "" } },
      ["#2 to 'get' (header 'a' has a CR or LF"] = {
        http.get,
        url,
        { headers = { a = "b\r\nc: d" } },
      },
      ["#3 to 'post' (a header has a CR or LF"] = {
        http.post,
        url,
        "",
        { headers = { ["a\n"] = "" } },
      },
      ["#2 to 'post' (string expected, got table)"] = { http.post, url, {} },
      ["#1 to 'request' (option 'url' is missing)"] = { http.request, {} },
      ["is not a valid method"] = { http.request, { url = url, method = "GET /x" } },
      ["HEAD takes no body"] = { http.request, { url = url, method = "HEAD", body = "" } },
      ["option 'timeout' is NaN"] = { http.get, url, { timeout = 0 / 0 } },
      ["option 'redirects' must be"] = { http.get, url, { redirects = -1 } },
    } do
      local _, message = pcall(table.unpack(call))
      assert.matches("http_client_spec.lua:%d+: bad argument", message)
      assert.matches(complaint, message, 1, true)
    end
    assert.same({}, server.requests)
  end)
end)

describe("http.resolve", function()
  it("follows a link as RFC 3986 does, without the fragment", function()
    for reference, expected in pairs {
      ["g"] = "http://a/b/c/g",
      ["./g/"] = "http://a/b/c/g/",
      ["/g"] = "http://a/g",
      ["//g"] = "http://g/",
      ["?y"] = "http://a/b/c/d?y",
      ["g?y/../x"] = "http://a/b/c/g?y/../x",
      ["#s"] = "http://a/b/c/d?q/r",
      [""] = "http://a/b/c/d?q/r",
      ["."] = "http://a/b/c/",
      [".."] = "http://a/b/",
      ["../../../g#s"] = "http://a/g",
      ["x//я"] = "http://a/b/c/x//%D1%8F",
      ["HTTPS://h:8/я"] = "https://h:8/%D1%8F",
    } do
      assert.equal(expected, http.resolve("http://a/b/c/d?q/r#f", reference), reference)
    end
  end)

  it("fails for what cannot be fetched", function()
    assert_fails("EPROTONOSUPPORT", "mailto:a@b", http.resolve("http://a/", "mailto:a@b"))
    assert_fails("EINVAL", "http://a:x/", http.resolve("http://a:x/", "b"))
  end)
end)

describe("http.escape", function()
  it("carries every byte through a query", function()
    local text = ""
    for byte = 0, 255 do
      text = text .. string.char(byte)
    end
    local server <close> = recorder()
    assert(http.get(server.url .. "/?text=" .. http.escape(text)))
    assert.same({ text = text }, server.requests[1].query)
    assert.equal("a-b_c.d~%20%2F", http.escape "a-b_c.d~ /")
  end)
end)
