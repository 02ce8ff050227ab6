local command = require "spec.support.command"
local http = require "lull.http"
local web = require "spec.support.web"

describe("http.files", function()
  local LARGE = ("0123456789abcde\n"):rep(64 * 1024)
  local DATE = "Sun, 06 Nov 1994 08:49:37 GMT"

  local function make_site()
    local folder = command.folder()
    local result = command.shell("cd " .. command.quote(folder / ".") .. [[ &&
      mkdir -p site/sub site/bare site/leaky site-private &&
      printf 0123456789 > site/a.txt && touch -d @784111777 site/a.txt && : > site/empty &&
      printf home > site/index.html && printf sub > site/sub/index.html &&
      printf css > 'site/я 100%.CSS' && printf secret > site-private/key && mkfifo site/fifo &&
      ln -s a.txt site/inner.txt && ln -s ../site-private site/out && ln -s loop site/loop &&
      ln -s "$PWD/site-private/key" site/key && ln -s site current &&
      ln -s ../../site-private/key site/leaky/index.html]])
    assert.equal(0, result.code, result.stderr)
    command.write_file(folder / "site/large", LARGE)
    return folder
  end

  local function ask(server, target, fields, method)
    local head = ("%s %s HTTP/1.1\r\n%s\r\n"):format(method or "GET", target, fields or "")
    local stream <close> = web.connect(server, head)
    return web.read_response(stream, method == "HEAD")
  end

  -- A test that gets a server of the site, and its folder.
  local function with_site(test)
    return function()
      local folder <close> = make_site()
      local server <close> = web.serve(http.files(folder / "current"))
      test(server, folder)
    end
  end

  local function sends_files(server)
    local response = ask(server, "/%D1%8F%20100%25.CSS?v=1")
    assert.same({ 200, "css" }, { response.status, response.body })
    assert.equal("text/css; charset=utf-8", response.headers["content-type"])
    assert.equal("application/octet-stream", ask(server, "/empty").headers["content-type"])
    assert.equal("0123456789", ask(server, "/inner.txt").body)
    assert.is_true(web.curl { server.url .. "/large" } == LARGE)
    assert.equal(tostring(#LARGE), ask(server, "/large", "", "HEAD").headers["content-length"])
    assert.equal("GET, HEAD", ask(server, "/a.txt", "", "PUT").headers.allow)
  end
  it("sends files with their types", with_site(sends_files))

  local function sends_index(server)
    assert.same({ "home", "sub" }, { ask(server, "/").body, ask(server, "/sub/").body })
    assert.equal("text/html; charset=utf-8", ask(server, "/").headers["content-type"])
    assert.equal("./sub/?a=1", ask(server, "//sub?a=1").headers.location)
    assert.equal("sub", web.curl { "-L", server.url .. "/sub" })
    assert.equal(404, ask(server, "/bare/").status)
  end
  it("sends a folder's index.html, at a URL with a slash", with_site(sends_index))

  local function keeps_within(server)
    for target in
      ([[/../site-private/key /%2e%2e/site-private/key /sub/..%2f..%2fsite-private/key /.. /key
      /out/key /out/ /leaky/ /loop /fifo /none /a.txt/ /a.txt/b //etc/passwd]]):gmatch "%S+"
    do
      assert.equal(404, ask(server, target).status, target)
    end
    assert.equal(404, ask(server, "/" .. ("x"):rep(300)).status)
    assert.equal(404, ask(server, ("/x"):rep(5000)).status)
  end
  it("reaches nothing outside its folder, and nothing but files", with_site(keeps_within))

  local function obeys_conditions(server, folder)
    local headers = ask(server, "/a.txt").headers
    assert.equal(DATE, headers["last-modified"])
    for fields, status in pairs {
      ['If-None-Match: "x", W/' .. headers.etag] = 304,
      ["If-None-Match: *"] = 304,
      ['If-None-Match: "x"\r\nIf-Modified-Since: ' .. DATE] = 200,
      ["If-Modified-Since: " .. DATE] = 304,
      ["If-Modified-Since: Thu, 01 Dec 1994 00:00:00 GMT"] = 304,
      ["If-Modified-Since: Mon, 31 Oct 1994 00:00:00 GMT"] = 200,
      ["If-Modified-Since: soon"] = 200,
      ["If-Match: " .. headers.etag] = 200,
      ["If-Match: W/" .. headers.etag] = 412,
      ["If-Unmodified-Since: Mon, 31 Oct 1994 00:00:00 GMT"] = 412,
      ["Range: bytes=0-0\r\nIf-Range: " .. headers.etag] = 206,
      ['Range: bytes=0-0\r\nIf-Range: "x"'] = 200,
    } do
      assert.equal(status, ask(server, "/a.txt", fields .. "\r\n").status, fields)
    end
    command.write_file(folder / "site/a.txt", "9876543210")
    assert.equal(200, ask(server, "/a.txt", "If-None-Match: " .. headers.etag .. "\r\n").status)
  end
  it("obeys the conditions of a request", with_site(obeys_conditions))

  local function sends_ranges(server)
    local huge = ("9"):rep(30)
    for range, expected in pairs {
      ["2-4"] = { 206, "bytes 2-4/10", "234" },
      ["8-"] = { 206, "bytes 8-9/10", "89" },
      ["-1"] = { 206, "bytes 9-9/10", "9" },
      ["8-" .. huge] = { 206, "bytes 8-9/10", "89" },
      ["-" .. huge] = { 206, "bytes 0-9/10", "0123456789" },
      ["10-"] = { 416, "bytes */10" },
      [huge .. "-"] = { 416, "bytes */10" },
      ["-0"] = { 416, "bytes */10" },
      ["4-2"] = { 200, nil, "0123456789" },
      ["0-1,3-4"] = { 200, nil, "0123456789" },
      ["-"] = { 200, nil, "0123456789" },
    } do
      local response = ask(server, "/a.txt", "Range: bytes=" .. range .. "\r\n")
      local body = response.status ~= 416 and response.body or nil
      assert.same(expected, { response.status, response.headers["content-range"], body }, range)
    end
    assert.is_true(web.curl { "-r", "5-200000", server.url .. "/large" } == LARGE:sub(6, 200001))
  end
  it("sends a range", with_site(sends_ranges))

  it("takes the path from a router", function()
    local folder <close> = make_site()
    local files = http.files(folder / "site/")
    local server <close> = web.serve(http.router { ["/static/{path...}"] = files })
    assert.equal("home", ask(server, "/static/").body)
    assert.equal("0123456789", ask(server, "/static/a.txt").body)
    assert.equal(404, ask(server, "/static/..%2Fsite-private%2Fkey").status)
  end)
end)
