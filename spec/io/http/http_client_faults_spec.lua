local calls = require "spec.support.calls"
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local web = require "spec.support.web"

local fails, ok = calls.fails, web.ok

local function gzip(text)
  return assert(process.run({ "gzip" }, { stdin = text })).stdout
end

describe("the HTTP client", function()
  describe("limits", function()
    it("the body to max_body, counted after decompression", function()
      local text = ("x"):rep(1 << 20)
      local server <close> =
        web.serve_text(ok(gzip(text), "Content-Encoding: gzip\r\nConnection: close\r\n"))
      assert.is_true(assert(http.get(server.url, { max_body = #text })).body == text)
      fails("EMSGSIZE", "max_body", http.get(server.url, { max_body = #text - 1 }))
    end)

    it("a declared length, before the body comes", function()
      local server <close> = web.serve_raw(function(stream)
        stream:write "HTTP/1.1 200 OK\r\nContent-Length: 268435457\r\n\r\n"
        stream:read_all()
      end)
      fails("EMSGSIZE", "268435456 bytes", http.get(server.url))
    end)

    for name, piece in pairs { body = "\r\n", headers = "A: b\r\n" } do
      it("endless " .. name, function()
        local server <close> = web.serve_raw(function(stream)
          stream:write "HTTP/1.1 200 OK\r\n"
          repeat
          until not stream:write(piece:rep(1000))
        end)
        fails("EMSGSIZE", "the " .. name, http.get(server.url, { max_body = 1e6 }))
      end)
    end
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
      local server <close> = web.recorder()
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
      fails("ETIMEDOUT", server.url .. ": timed out", http.get(server.url, { timeout = 10 }))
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
      fails("ECONNREFUSED", "http://me:***@" .. place, http.get("http://me:se:cret@" .. place))
    end)

    it("when the server resets", function()
      local server <close> = web.serve_raw(function(stream)
        web.read_head(stream)
        stream:abort()
      end)
      fails("ECONNRESET", server.url, http.get(server.url))
    end)

    for name, case in pairs {
      ["absent"] = { "EOF", "" },
      ["cut short in its head"] = { "EOF", "HTTP/1.1 200 OK\r\nA: b\r\n" },
      ["only an interim one"] = { "EOF", "HTTP/1.1 103 Early Hints\r\n\r\n" },
      ["cut short in its body"] = { "EOF", ok("hello"):sub(1, -2) },
      ["not HTTP"] = { "EPROTO", "SSH-2.0-server\r\n" },
      ["badly compressed"] = { "EPROTO", ok("this is not gzip", "Content-Encoding: gzip\r\n") },
    } do
      it("when the response is " .. name, function()
        local server <close> = web.serve_text(case[2])
        fails(case[1], server.url, http.get(server.url))
      end)
    end

    it("when it is not a URL of HTTP", function()
      local folder <close> = command.folder()
      fails("EPROTONOSUPPORT", folder.path, http.get("file://" .. folder.path))
      fails("EPROTONOSUPPORT", "only http:// and https://", http.get "/page")
      fails("EINVAL", "http://[: ", http.get "http://[")
      local server <close> = web.recorder()
      fails("EINVAL", "/%0D%0AA: b", http.get(server.url .. "/\r\nA: b"))
      fails("EINVAL", "/%00", http.get(server.url .. "/\0"))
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
      fails("ENOENT", made.ca .. ".absent", http.get(url, { ca = made.ca .. ".absent" }))
      fails("ETLS", made.server.key, http.get(url, { ca = made.server.key }))
    end)

    it("does not lend a trusted connection to a request that lacks the trust", function()
      local listener = assert(net.listen("127.0.0.1", 0, { tls = made.server }))
      local _ <close> = web.serve(function()
        return 200, "hello"
      end, nil, listener)
      local url = "https://localhost:" .. listener.port
      assert.equal("hello", assert(http.get(url, { ca = made.ca })).body)
      fails("ECERT", "issuer", http.get(url))
    end)

    for kind, text in pairs {
      wrong_host = "subject name",
      expired = "expired",
      untrusted = "self-signed",
    } do
      it("says what is wrong with a certificate: " .. kind, function()
        local _ <close>, url = openssl_server(made[kind])
        fails("ECERT", text, http.get(url, { ca = made.ca }))
      end)
    end
  end)

  describe("in a process of its own", function()
    local function run(environment, source)
      local words = { "env", "-u", "no_proxy", "-u", "NO_PROXY", "-u", "ALL_PROXY", "all_proxy=" }
      local script = 'local lull, http = require "lull", require "lull.http" ' .. source
      table.move(
        { environment, command.lull, "--slow", "0", "-e", script },
        1,
        6,
        #words + 1,
        words
      )
      local result = assert(process.run(words))
      assert.same({ 0, "" }, { result.code, result.stderr })
      return result.stdout
    end

    it("uses http_proxy, but not for loopback", function()
      local proxy <close> = web.recorder()
      local direct <close> = web.recorder()
      local source = ('assert(http.get "http://site.invalid/a") assert(http.get %q)'):format(
        direct.url
      )
      run("http_proxy=" .. proxy.url, source)
      assert.same({ 1, 1 }, { #proxy.requests, #direct.requests })
      assert.equal("http://site.invalid/a", proxy.requests[1].target)
    end)

    it("names the caller's function and line where it cannot wait", function()
      local source = [[
        table.sort({ 1, 2 }, function()
          io.write((select(2, pcall(http.post, "http://127.0.0.1/", "", { timeout = 1 }))))
        end)]]
      assert.matches("^%(command line%):2: .*'post'", run("http_proxy=", source))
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
end)
