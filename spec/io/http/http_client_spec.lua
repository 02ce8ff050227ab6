local calls = require "spec.support.calls"
local command = require "spec.support.command"
local http = require "lull.http"
local lull = require "lull"
local process = require "lull.process"
local web = require "spec.support.web"

local fails, ok = calls.fails, web.ok

local function redirect(server, status, location)
  return ("%s/start?status=%d&to=%s"):format(server.url, status, http.escape(location))
end

describe("the HTTP client", function()
  describe("sends", function()
    it("a GET with its headers", function()
      local server <close> = web.recorder()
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
      local server <close> = web.recorder()
      local body = ("a\0b\r\n"):rep(1 << 20)
      assert(http.post(server.url, body))
      assert(http.post(server.url, "", { headers = { ["Content-Type"] = "text/csv" } }))
      local large, empty = table.unpack(server.requests)
      assert.is_true(large.method == "POST" and large.body == body)
      assert.same({}, { large.headers["content-type"], large.headers.expect })
      assert.same({ "", "text/csv" }, { empty.body, empty.headers["content-type"] })
    end)

    it("to a URL from a line that ended in CRLF", function()
      local server <close> = web.recorder()
      assert.equal(server.url .. "/a", assert(http.get(server.url .. "/a\r")).url)
    end)

    it("any method", function()
      local server <close> = web.recorder()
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
      local server <close> = web.recorder()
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

    for method, expected in pairs { PUT = { 2, 200 }, POST = { 1, "EOF" }, PATCH = { 1, "EOF" } } do
      it(
        ("%s %d time(s) if a reused connection ends unanswered"):format(method, expected[1]),
        function()
          local count = 0
          local server <close> = web.serve_raw(function(stream)
            for line in web.read_head, stream do
              if line:find "/order" then count = count + 1 end
              if count == 1 then return end
              stream:write(ok "")
            end
          end)
          assert(http.get(server.url))
          local response, _, code = http.request { url = server.url .. "/order", method = method }
          assert.same(expected, { count, response and response.status or code })
        end
      )
    end

    it("on sockets that a child process does not inherit", function()
      local inherited, connections
      local server <close> = web.serve(function()
        inherited = command.run { "ls", "-l", "/proc/self/fd/" }.stdout
        connections = command.read_file "/proc/net/tcp"
        return 200
      end)
      assert(http.get(server.url))
      local to_server = (":%04X 01" .. (" +%%S+"):rep(5) .. " +(%%d+)"):format(server.port)
      assert.matches(" 1 -> ", inherited, 1, true)
      assert.not_matches(
        ("socket:[%s]"):format(connections:match(to_server) + 0),
        inherited,
        1,
        true
      )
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

  describe("on a redirect", function()
    it("gives the last response and its URL", function()
      local server <close> = web.recorder()
      local response = assert(http.get(redirect(server, 302, "a/../b c?x=1"), { max_body = 9 }))
      assert.same({ "from /b c", server.url .. "/b%20c?x=1" }, { response.body, response.url })
      assert.is_nil(response.headers.location)
    end)

    it("changes the method as browsers do", function()
      local server <close> = web.recorder()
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
      local server <close> = web.recorder()
      local twice = redirect(server, 302, redirect(server, 302, "/end"))
      assert.equal(200, assert(http.get(twice, { redirects = 2 })).status)
      fails("ELOOP", "more than 1 redirects", http.get(twice, { redirects = 1 }))
      assert.equal(302, assert(http.get(twice, { redirects = 0 })).status)
      assert.equal(302, assert(http.get(server.url .. "/?status=302")).status)
    end)

    it("gives up on a circle after 10", function()
      local server <close> = web.recorder()
      fails("ELOOP", "more than 10 redirects", http.get(redirect(server, 302, "#again")))
      assert.equal(11, #server.requests)
    end)

    it("refuses another scheme", function()
      local folder <close> = command.folder()
      command.write_file(folder / "private", "private")
      local server <close> = web.recorder()
      local locations = { "file://" .. folder / "private", "FTP://127.0.0.1:" .. server.port }
      for _, location in ipairs(locations) do
        local text = "refused a redirect to " .. location
        fails("EPROTONOSUPPORT", text, http.get(redirect(server, 302, location)))
      end
    end)

    it("keeps credentials within their origin", function()
      local first <close> = web.recorder()
      local second <close> = web.recorder()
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
      local first <close> = web.recorder()
      local second <close> = web.recorder()
      local function authorization_at(server, location)
        assert(http.get((redirect(first, 302, location):gsub("//", "//user:secret@", 1))))
        return server.requests[#server.requests].headers.authorization
      end
      assert.equal("Basic dXNlcjpzZWNyZXQ=", authorization_at(first, "/end"))
      assert.is_nil(authorization_at(second, second.url))
      assert.is_nil(authorization_at(second, "//127.0.0.1:" .. second.port))
    end)
  end)

  it("refuses misuse at the caller's line, and sends nothing", function()
    local server <close> = web.recorder()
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

describe("http.resolve_url", function()
  it("follows a link as RFC 3986 does, without the fragment", function()
    for reference, expected in pairs {
      ["g"] = "http://a/b/c/g",
      ["./g/"] = "http://a/b/c/g/",
      [" /g h\r\n"] = "http://a/g%20h",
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
      assert.equal(expected, http.resolve_url("http://a/b/c/d?q/r#f", reference), reference)
    end
  end)

  it("fails for what cannot be fetched", function()
    fails("EPROTONOSUPPORT", "mailto:a@b", http.resolve_url("http://a/", "mailto:a@b"))
    fails("EINVAL", "http://a:x/", http.resolve_url("http://a:x/", "b"))
  end)
end)

describe("http.escape", function()
  it("carries every byte through a query", function()
    local text = ""
    for byte = 0, 255 do
      text = text .. string.char(byte)
    end
    local server <close> = web.recorder()
    assert(http.get(server.url .. "/?text=" .. http.escape(text)))
    assert.same({ text = text }, server.requests[1].query)
    assert.equal("a-b_c.d~%20%2F", http.escape "a-b_c.d~ /")
  end)
end)
