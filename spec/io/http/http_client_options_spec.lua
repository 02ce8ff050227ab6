local calls = require "spec.support.calls"
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local web = require "spec.support.web"

local fails, ok = calls.fails, web.ok

local function hello()
  return 200, "hello"
end

describe("the HTTP client's option", function()
  it("json is the body, with its type", function()
    local server <close> = web.serve(function(request)
      local types = { ["x-type"] = request.headers["content-type"], ["x-method"] = request.method }
      return 200, request.body, types
    end)
    local response = assert(http.request { url = server.url, json = { id = 1 << 60 } })
    assert.same({ id = 1 << 60 }, response:json())
    assert.equal("application/json", response.headers["x-type"])
    assert.equal("POST", response.headers["x-method"])
    local headers = { ["CONTENT-TYPE"] = "a/b+json" }
    response = assert(http.post(server.url, nil, { json = { 1 }, headers = headers }))
    assert.same({ "[1]", "a/b+json" }, { response.body, response.headers["x-type"] })
    fails("EINVAL", "line 1", assert(http.post(server.url, "{")):json())
  end)

  it("form and query carry any text, in the order of the names", function()
    local server <close> = web.recorder()
    local fields, headers = { b = { 1, true }, ["a&"] = "x=я +" }, {}
    local encoded = "a%26=x%3D%D1%8F%20%2B&b=1&b=true"
    assert(
      http.post(
        server.url .. "/?z=0#end",
        nil,
        { form = fields, query = fields, headers = headers }
      )
    )
    local request = server.requests[1]
    assert.same({ encoded, "/?z=0&" .. encoded }, { request.body, request.target })
    assert.equal("application/x-www-form-urlencoded", request.headers["content-type"])
    assert.same({}, headers)
    assert.equal(server.url .. "/", assert(http.get(server.url, { query = {} })).url)
    local response = assert(http.get(server.url, { query = { status = 302, to = "/end" } }))
    assert.equal(server.url .. "/end", response.url)
  end)

  it("headers leaves out those that are false, also its own, and after a redirect", function()
    local server <close> = web.recorder()
    local headers =
      { Accept = false, ["user-agent"] = false, ["accept-encoding"] = false, a = false }
    local query = { status = 302, to = "//localhost:" .. server.port }
    assert(http.get(server.url, { headers = headers, query = query }))
    assert.same({ host = "localhost:" .. server.port }, server.requests[2].headers)
    assert(http.request { url = server.url, json = {}, headers = { ["content-type"] = false } })
    assert.is_nil(server.requests[3].headers["content-type"])
  end)

  it("unix names the socket", function()
    local folder <close> = command.folder()
    local path = folder / "мой socket"
    local _ <close> = web.serve(function(request)
      return 200, request.headers.host .. request.path
    end, nil, assert(net.listen_unix(path)))
    assert.equal("api.invalid/a", assert(http.get("http://api.invalid/a", { unix = path })).body)
    fails("ENOENT", "api.invalid", http.get("http://api.invalid/", { unix = path .. "2" }))
    local long = folder / ("x"):rep(200)
    fails("ENAMETOOLONG", "api.invalid", http.get("http://api.invalid/", { unix = long }))
  end)

  it("connect_timeout covers the handshake, and not the response #virtual", function()
    local mute <close> = web.serve_raw(function(stream)
      stream:read_all()
    end)
    local url = "https://127.0.0.1:" .. mute.port
    fails("ETIMEDOUT", "while connecting", http.get(url, { connect_timeout = 3 }))
    local slow <close> = web.serve(function()
      lull.sleep(1000)
      return 200
    end)
    assert.equal(200, assert(http.get(slow.url, { connect_timeout = 3 })).status)
  end)

  it("cookies keeps what a server sets, for that host and path alone", function()
    local server <close> = web.serve(function(request)
      local headers = { ["set-cookie"] = request.query.set, location = request.query.to }
      return headers.location and 302 or 200, request.headers.cookie or "none", headers
    end)
    local jar = http.jar()
    local function cookies(url, query, headers)
      return assert(http.get(url, { cookies = jar, query = query, headers = headers })).body
    end
    assert.equal("a=1", cookies(server.url, { set = "a=1", to = "/" }))
    assert.equal("a=1", cookies(server.url, { set = "b=2; Path=/inner" }))
    assert.equal("b=2; a=1", cookies(server.url .. "/inner"))
    assert.equal("a=1; c=3; d=4", cookies(server.url, nil, { Cookie = { "c=3", "d=4" } }))
    assert.equal("none", cookies(server.url, nil, { cookie = false }))
    assert.equal("none", cookies("http://localhost:" .. server.port))
    assert.equal("none", assert(http.get(server.url)).body)
    assert.equal("none", assert(http.get(server.url, { cookies = http.jar() })).body)
    assert.equal(
      "none",
      cookies(server.url, { set = "a=; Expires=Sat, 01 Jan 2000 00:00:00 GMT", to = "/" })
    )
  end)

  it("cookies drops the oldest of the fullest domain when there are too many", function()
    local server <close> = web.serve(function(request)
      local set = {}
      for index = 1, tonumber(request.query.count or 0) do
        set[index] = ("c%d=1; Path=%s"):format(index, request.path)
      end
      return 200, request.headers.cookie or "none", { ["set-cookie"] = set }
    end)
    local jar, other = http.jar(), "http://localhost:" .. server.port
    local function cookies(url, count)
      return assert(http.get(url, { cookies = jar, query = { count = count } })).body
    end
    cookies(other, 1)
    for page = 1, 8 do
      cookies(server.url .. "/" .. page, 40)
    end
    assert.equal("none", cookies(server.url .. "/1"))
    assert.equal(40, select(2, cookies(server.url .. "/5"):gsub("=1", "")))
    assert.equal(40, select(2, cookies(server.url .. "/8"):gsub("=1", "")))
    assert.equal("c1=1", cookies(other))
  end)

  it("is refused if it is misused", function()
    local server <close> = web.recorder()
    local sized = { ["content-length"] = "-1" }
    for complaint, options in pairs {
      ["only one of a body"] = { body = "", json = {} },
      ["'json' and 'form'"] = { form = {}, json = {} },
      ["HEAD takes no body"] = { method = "HEAD", form = {} },
      ["'query': a name must be a string"] = { query = { "a" } },
      ["'form': 'a' must be a string"] = { form = { a = { b = 1 } } },
      ["'body': string, Stream or function expected"] = { body = lull.event() },
      ["'cookies': a jar"] = { cookies = lull.event() },
      ["'content-length' is not one whole number"] = { body = print, headers = sized },
      ["'ca' is given twice"] = { ca = "a", tls = { ca = "b" } },
      ["'key' needs 'cert'"] = { tls = { key = "a" } },
      ["'connect_timeout' is NaN"] = { connect_timeout = 0 / 0 },
    } do
      options.url = server.url
      local _, message = pcall(http.request, options)
      assert.matches("options_spec.lua:%d+: bad argument #1 to 'request'", message)
      assert.matches(complaint, message, 1, true)
    end
    assert.same({}, server.requests)
  end)
end)

describe("a response", function()
  it("works with <close>, and can be given to a worker", function()
    local server <close> = web.serve_text(ok "hello")
    local response <close> = assert(http.get(server.url))
    local function body_of(copy)
      return copy.body
    end
    assert.equal("hello", lull.to_thread(body_of, response))
    assert.equal("hello", lull.to_process(body_of, response))
  end)
end)

describe("HTTPS", function()
  local made
  setup(function()
    made = certificates.make()
  end)
  teardown(function()
    made:close()
  end)

  local function serve(tls, handler)
    local server =
      web.serve(handler or hello, nil, assert(net.listen("127.0.0.1", 0, { tls = tls })))
    server.url = "https://127.0.0.1:" .. server.port
    return server
  end

  it("shows a certificate, and does not lend that connection to a request without one", function()
    local server <close> = serve { cert = made.server.cert, key = made.server.key, ca = made.ca }
    local tls = { ca = made.ca, cert = made.client.cert, key = made.client.key }
    assert.equal("hello", assert(http.get(server.url, { tls = tls })).body)
    assert.is_nil((http.get(server.url, { tls = { ca = made.ca } })))
  end)

  it("reads `ca` again when it changes, even with a connection at hand", function()
    local server <close> = serve(made.server)
    local folder <close> = command.folder()
    command.write_file(folder / "ca", command.read_file(made.ca))
    lull.sleep(0.06) -- a file that is older than this is not read for every request
    assert(http.get(server.url, { ca = folder / "ca" }))
    command.write_file(folder / "ca", command.read_file(made.untrusted.cert))
    fails("ECERT", "issuer", http.get(server.url, { ca = folder / "ca" }))
    lull.sleep(0.06)
    fails("ECERT", "issuer", http.get(server.url, { ca = folder / "ca" }))
  end)

  it("trusts SSL_CERT_FILE and SSL_CERT_DIR, unless it is given `ca`", function()
    local server <close> = serve(made.server)
    local folder <close> = command.folder()
    command.write_file(folder / "ca.pem", command.read_file(made.ca))
    command.run { "openssl", "rehash", folder.path }
    local script = ([[local http = require "lull.http"
      print(http.get(%q).status, (select(3, http.get(%q, { ca = %q }))))]]):format(
      server.url,
      server.url,
      made.untrusted.cert
    )
    for _, setting in ipairs { "SSL_CERT_FILE=" .. made.ca, "SSL_CERT_DIR=" .. folder.path } do
      local result = assert(process.run { "env", setting, command.lull, "-e", script })
      assert.equal("200\tECERT\n", result.stdout, result.stderr)
    end
  end)

  it("takes no virtual time for its own work #virtual", function()
    local server <close> = serve(made.server)
    local jobs = {}
    for index = 1, 20 do
      jobs[index] = function()
        assert(http.get(server.url, { ca = made.ca, timeout = 1000 }))
      end
    end
    lull.gather(jobs)
  end)

  it("speaks HTTP/2 to nghttpd, which knows no other", function()
    local folder <close> = command.folder()
    local text = ("0123456789"):rep(300000)
    command.write_file(folder / "file", text)
    local probe = assert(net.listen("127.0.0.1", 0))
    local port = probe.port
    probe:close()
    local program = 'PATH=$PATH:/usr/sbin exec nghttpd --echo-upload -a 127.0.0.1 -d "$@"'
    local _ <close> = assert(process.spawn({
      "sh",
      "-c",
      program,
      "sh",
      folder.path,
      tostring(port),
      made.server.key,
      made.server.cert,
    }, { stdout = "null", stderr = "null" }))
    assert(
      lull.retry({ attempts = 500, delay = 0.01, max_delay = 0.05 }, net.connect, "127.0.0.1", port)
    ):close()

    local url, options = ("https://127.0.0.1:%d/file"):format(port), { ca = made.ca }
    local response = assert(http.get(url, options))
    assert.matches("^nghttpd", response.headers.server)
    assert.is_true(response.status == 200 and response.body == text)
    assert.equal(404, assert(http.get(url .. "2", options)).status)
    local long = { ca = made.ca, headers = { long = ("x"):rep(100000) }, timeout = 60 }
    assert.not_equal("ETIMEDOUT", select(3, http.get(url, long)))
    local unread <close> = assert(http.get(url, { ca = made.ca, stream = true }))
    assert.is_true(assert(http.post(url, text, options)).body == text)
    response = assert(http.post(url, function(out)
      out:write "one "
      out:write(text)
    end, options))
    assert.is_true(response.body == "one " .. text)
    assert.is_true(unread.body:read_all() == text)
  end)
end)
