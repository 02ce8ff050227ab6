local calls = require "spec.support.calls"
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local web = require "spec.support.web"

local fails, ok = calls.fails, web.ok
local STALE = "HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"
local LARGE = ("x"):rep(16 << 20)

for _, scheme in ipairs { "http", "https" } do
  describe("the HTTP client, over " .. scheme .. ",", function()
    local made, options
    setup(function()
      made = certificates.make()
      options = { ca = made.ca }
    end)
    teardown(function()
      made:close()
    end)

    local function serve(handler)
      local listener =
        assert(net.listen("127.0.0.1", 0, { tls = scheme == "https" and made.server }))
      local task = lull.spawn(listener.serve, listener, handler)
      return ("%s://127.0.0.1:%d"):format(scheme, listener.port),
        lull.defer(function()
          task:cancel()
          lull.gather_settled(task)
          listener:close()
        end)
    end

    it("does not reuse a connection on which something came between requests", function()
      local streams = {}
      local url, _ <close> = serve(function(stream)
        streams[#streams + 1] = stream
        while web.read_head(stream) do
          stream:write(ok(tostring(#streams)))
        end
      end)
      assert.equal("1", assert(http.get(url, options)).body)
      assert.equal("1", assert(http.get(url, options)).body)
      streams[1]:write(STALE)
      assert.equal("2", assert(http.post(url, "", options)).body)
    end)

    for name, pieces in pairs {
      ["a body"] = { ok "hello" .. STALE },
      ["a body that came late"] = { ok("hello"):sub(1, -6), "hello" .. STALE },
      ["an empty body"] = { ok "" .. STALE },
      ["a 204"] = { "HTTP/1.1 204 No Content\r\n\r\nhello" },
      ["the last chunk"] = {
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" .. STALE,
      },
    } do
      it("does not reuse a connection on which something followed " .. name, function()
        local connections = 0
        local url, _ <close> = serve(function(stream)
          connections = connections + 1
          web.read_head(stream)
          if connections > 1 then return stream:write(ok "fresh") end
          for _, piece in ipairs(pieces) do
            lull.sleep(0.005)
            stream:write(piece)
          end
          if web.read_head(stream) then stream:write(ok "reused") end
        end)
        assert(http.get(url, options))
        assert.equal("fresh", assert(http.get(url, options)).body)
      end)
    end

    it("returns the answer of a server that refuses an upload and resets", function()
      local script = [[
import socket, ssl, sys
listener = socket.create_server(("127.0.0.1", 0))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[2], sys.argv[3])
print(listener.getsockname()[1], flush=True)
for rest in 10 * [b"Content-Length: 2\r\n\r\nno", b"\r\nno",
                  b"Transfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n"]:
    peer = listener.accept()[0]
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with context.wrap_socket(peer, server_side=True) if sys.argv[1] == "https" else peer as peer:
        left = 300000
        while left > 0:
            left -= len(peer.recv(65536))
        peer.sendall(b"HTTP/1.1 413 No\r\nConnection: close\r\n" + rest)
]]
      local words = { "python3", "-c", script, scheme, made.server.cert, made.server.key }
      local python <close> = assert(process.spawn(words, { stdout = "pipe" }))
      local url = ("%s://127.0.0.1:%s"):format(scheme, python.stdout:read_line())
      local function endless(out)
        while true do
          assert(out:write(LARGE))
        end
      end
      for try = 1, 30 do
        local response = assert(http.post(url, try % 2 == 0 and LARGE or endless, options))
        assert.same({ 413, "no" }, { response.status, response.body })
      end
    end)

    for _, status in ipairs { "200 OK", "413 No" } do
      it(
        ("returns an early %s from a server that reads no further #virtual"):format(status),
        function()
          local url, _ <close> = serve(function(stream)
            web.read_head(stream)
            stream:write((ok("early"):gsub("200 OK", status)))
            lull.sleep(math.huge)
          end)
          assert.equal("early", assert(http.post(url, LARGE, options)).body)
          local function idle()
            lull.sleep(math.huge)
          end
          assert.equal("early", assert(http.post(url, idle, options)).body)
        end
      )
    end

    it("sends the whole body to a server that accepts it early and reads on", function()
      local size = lull.future()
      local url, _ <close> = serve(function(stream)
        web.read_head(stream)
        stream:write(ok "early")
        size:resolve(#(stream:read_exactly(#LARGE) or ""))
      end)
      assert.equal("early", assert(http.post(url, LARGE, options)).body)
      assert.equal(#LARGE, size:await())
    end)
  end)
end

describe("the HTTP client", function()
  it("follows a redirect whatever its body", function()
    local target <close> = web.recorder()
    for _, rest in ipairs {
      "Content-Encoding: gzip\r\nContent-Length: 4\r\n\r\nnone",
      "Content-Length: 9000000000\r\n\r\nnever ends",
      "Transfer-Encoding: chunked\r\n\r\nno chunk\r\n",
    } do
      local server <close> = web.serve_raw(function(stream)
        web.read_head(stream)
        stream:write("HTTP/1.1 302 Found\r\nLocation: ", target.url, "\r\n", rest)
        stream:read_all()
      end)
      assert.equal("from /", assert(http.get(server.url)).body)
    end
  end)

  it("takes a URL's password to an absolute location of the same origin", function()
    local server <close> = web.recorder()
    local query = { status = 302, to = server.url .. "/end" }
    assert(http.get(server.url:gsub("//", "//user:secret@"), { query = query }))
    assert.equal("Basic dXNlcjpzZWNyZXQ=", server.requests[2].headers.authorization)
  end)

  it("keeps an escaped dot in its segment", function()
    local server <close> = web.recorder()
    assert(
      http.get(("%s/a/../b/%s/%s/%%252e"):format(server.url, http.escape "..", http.escape "."))
    )
    assert.equal("/B/%2E%2E/%2E/%252E", server.requests[1].target:upper())
  end)

  it("gives EMSGSIZE for whatever is too large", function()
    local long = "Long: " .. ("x"):rep(300000) .. "\r\n"
    for _, text in ipairs {
      ok("", long),
      "HTTP/1.1 200 " .. long,
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n" .. long .. "\r\n",
    } do
      local server <close> = web.serve_text(text)
      fails("EMSGSIZE", "the headers", http.get(server.url))
    end
    local server <close> = web.recorder()
    fails("EMSGSIZE", "request's", http.get(server.url, { headers = { a = ("x"):rep(2 << 20) } }))
    fails("EMSGSIZE", "request's", http.get(server.url .. "/" .. ("x"):rep(1000001)))
  end)

  it("shows no secret of a URL", function()
    local server <close> = web.serve_text "not HTTP\r\n"
    local place = "127.0.0.1:" .. server.port
    for _, url in ipairs {
      "http://me:sesame@PLACE/",
      "http://sesame@PLACE/",
      "http://sesame:@PLACE/",
      "http://sesame-is-a-rather-long-token:x@PLACE/",
      "http://localhost:open/sesame@PLACE/",
      "http://localhost:open?sesame@PLACE/",
      "http://localhost:open#sesame@PLACE/",
      "http://me:open@sesame@PLACE/",
      "http://PLACE/?a=1&access_token=sesame&X-Signature=sesame",
      "ftp://me:sesame@PLACE/",
      "me:sesame@PLACE/",
      " http://me:sesame@PLACE/\1",
    } do
      local _, message = http.get((url:gsub("PLACE", place)))
      assert.matches(place, message, 1, true)
      assert.not_matches("sesame", message)
    end
    fails("EPROTO", place .. "/@me?page=2", http.get(server.url .. "/@me?page=2"))
  end)

  local function run(setting, source)
    local words = { "env", "-u", "no_proxy", "-u", "NO_PROXY", setting, command.lull, "-e" }
    words[#words + 1] = 'local http = require "lull.http" ' .. source
    local result = assert(process.run(words))
    assert.equal(0, result.code, result.stderr)
    return result.stdout
  end

  it("shows no secret of a proxy", function()
    for _, proxy in ipairs { "http://me:sesame@127.0.0.1:port", "odd://me:sesame@127.0.0.1:1" } do
      local said = run("http_proxy=" .. proxy, 'print(http.get "http://site.invalid/")')
      assert.matches("proxy.*EINVAL", said)
      assert.not_matches("sesame", said)
    end
  end)

  it("takes no proxy to loopback by another name", function()
    local proxy <close> = web.recorder()
    local server <close> = web.recorder()
    for _, host in ipairs { "[::ffff:127.0.0.1]", "app.localhost" } do
      run("http_proxy=" .. proxy.url, ("http.get 'http://%s:%d'"):format(host, server.port))
    end
    assert.same({}, proxy.requests)
  end)

  it("looks a name up through lull.net, only when it has no addresses", function()
    local server <close> = web.recorder()
    local source = [[
      require("lull.net").resolve = function(host)
        io.write(host, " ")
        return { "127.0.0.1" }
      end
      local url, options = "http://site.invalid:%d/", { headers = { connection = "close" } }
      io.write(assert(http.post(url, function(out) out:write "once" end, options)).status, " ")
      io.write(assert(http.get(url)).status)]]
    assert.equal("site.invalid 200 200", run("http_proxy=", source:format(server.port)))
    assert.equal("once", server.requests[1].body)
  end)

  it("fails with EMFILE when no descriptor is left, and works again later", function()
    local server <close> = web.recorder()
    local source = ([[
      local http = require "lull.http"
      for _ = 1, 2 do
        local held = {}
        for file in function() return (io.open "/dev/null") end do held[#held + 1] = file end
        io.write(select(3, http.get(%q)), " ")
        for _, file in ipairs(held) do file:close() end
        io.write(http.get(%q, { headers = { connection = "close" } }).status, " ")
      end]]):format(server.url, server.url)
    local result = assert(
      process.run { "sh", "-c", 'ulimit -n 64 && exec "$@"', "sh", command.lull, "-e", source }
    )
    assert.equal("EMFILE 200 EMFILE 200 ", result.stdout, result.stderr)
  end)
end)
