-- The handlers and functions that need no connection.
local http = require "lull.http"
local web = require "spec.support.web"

local function assert_misuse(complaint, fn, ...)
  local ok, err = pcall(fn, ...)
  assert.is_false(ok)
  assert.matches(complaint, err, 1, true)
end

describe("http.router", function()
  -- Each handler gives its pattern and the parameters.
  local function router_of(patterns)
    local handlers = {}
    for _, pattern in ipairs(patterns) do
      handlers[pattern] = function(request)
        return pattern, request.params
      end
    end
    return http.router(handlers)
  end

  local router = router_of {
    "GET /",
    "GET /orders/{id}",
    "DELETE /orders/{id}",
    "GET /orders/new",
    "GET /orders/new/help",
    "GET /orders/{id}/items/{item}",
    "/files/{path...}",
    "PUT /files/{path...}",
    "/files/{name}",
    "GET /я/",
  }

  local function route(method, target)
    local path = http.unescape(target:gsub("^http://h", ""):match "^[^?]*")
    return { router { method = method, target = target, path = path } }
  end

  it("takes the most specific pattern", function()
    assert.same({ "GET /", {} }, route("GET", "/?a=%41"))
    assert.same({ "GET /orders/new", {} }, route("GET", "/orders/new"))
    assert.same({ "GET /orders/{id}", { id = "7" } }, route("GET", "/orders/7"))
    assert.same({ "DELETE /orders/{id}", { id = "new" } }, route("DELETE", "/orders/new"))
    assert.same({ id = "new", item = "2" }, route("GET", "/orders/new/items/2")[2])
    assert.same({ "/files/{name}", { name = "a" } }, route("POST", "/files/a"))
    assert.same({ "/files/{path...}", { path = "a/b/" } }, route("POST", "/files/a/b/"))
    assert.same({ "PUT /files/{path...}", { path = "" } }, route("PUT", "/files/"))
  end)

  it("decodes after matching, and once", function()
    assert.same({ id = "a/b %41+" }, route("GET", "/orders/a%2Fb%20%2541+?x=1")[2])
    assert.same({ id = "a/b" }, route("GET", "http://h/orders/a%2Fb")[2])
    assert.equal("GET /я/", route("GET", "/%D1%8F/")[1])
    assert.equal(404, route("GET", "/orders%2F7")[1])
  end)

  it("follows a path that an outer handler has changed", function()
    local request = { method = "GET", target = "/v1/orders/%2541", path = "/orders/%41" }
    assert.same({ id = "%41" }, select(2, router(request)))
  end)

  it("answers HEAD by GET, 404, and 405 with the methods", function()
    assert.equal("GET /orders/{id}", route("HEAD", "/orders/7")[1])
    for _, target in ipairs { "/orders", "/orders/", "/orders/7/", "//orders/7", "/files", "*" } do
      assert.equal(404, route("GET", target)[1])
    end
    local refusal = route("POST", "/orders/new")
    assert.same({ 405, "DELETE, GET, HEAD" }, { refusal[1], refusal[3].allow })
  end)

  it("refuses patterns that tie, and no others", function()
    for _, patterns in ipairs {
      { "/a/{x}", "/a/{y}" },
      { "GET /a", "GET  /a" },
      { "/{x...}", "/{y...}" },
      { "/a/{x}", "GET /{y}/b" },
      { "/a/{x...}", "/{y}/b/c" },
      { "/{y}/b/c", "GET /a/{x...}" },
      { "/a/b/{x}", "/{y}/b/c" },
    } do
      assert_misuse("it ties with", router_of, patterns)
    end
    router_of { "GET /a/{x}", "PUT /{y}/b" }
    router_of { "/a/{x}", "/{y}/", "/{y}/b/c", "/{y}", "/{all...}" }
    router_of { "/a/{x...}", "/{y}", "/a", "GET /a" }
  end)

  it("refuses a malformed pattern", function()
    for _, pattern in ipairs { "a", "get /", "/a{x}", "/{}", "/{x...}/a", "/{x}/{x}", "/a?b" } do
      assert_misuse(("pattern %q"):format(pattern), router_of, { pattern })
    end
    assert_misuse("function expected, got number", http.router, { ["/"] = 1 })
  end)
end)

describe("http.form", function()
  local URLENCODED = "application/x-www-form-urlencoded"
  local MULTIPART = "multipart/form-data; boundary=B"
  local PART = "--B\r\nContent-Disposition: form-data; name=a\r\n\r\nx\r\n"

  local function form(content_type, body)
    return http.form { headers = { ["content-type"] = content_type }, body = body }
  end

  it("reads a URL-encoded form, and lists its fields in order", function()
    local fields, parts = form(URLENCODED .. "; charset=UTF-8", "a=1&b=x+%D1%8F&a=2&c")
    assert.same({ a = "2", b = "x я", c = "" }, fields)
    assert.same({ 4, { name = "a", data = "1" } }, { #parts, parts[1] })
  end)

  it("reads what curl uploads, from a body of either kind", function()
    local data = "\0\r\n--\r\n\r\n\255"
    for _, stream in ipairs { false, true } do
      local fields
      local server <close> = web.serve(function(request)
        fields = assert(http.form(request))
        return 204
      end, { stream = stream })
      local file = 'f=@-;filename="я \\"1\\"; a.txt";type=text/x'
      web.curl({ "-F", "title=a b", "-F", "empty=", "-F", file, server.url }, data)
      local expected =
        { name = "f", filename = 'я "1"; a.txt', content_type = "text/x", data = data }
      assert.same({ title = "a b", empty = "", f = expected }, fields)
    end
  end)

  it("allows what the format does", function()
    local body = 'preamble\r\n--a b \t\r\ncontent-disposition:Form-Data;FileName="C:\\a\\"b";name=f'
      .. "\r\n\r\n--a b\r\nContent-Disposition: form-data; name=g; filename*=UTF-8''%D1%8F\r\n\r\n"
      .. "x\r\n--a b--\r\nepilogue"
    local fields = assert(form('Multipart/Form-Data; charset=x; Boundary="a b"', body))
    assert.same({ name = "f", filename = 'C:\\a"b', data = "" }, fields.f)
    assert.same({ name = "g", filename = "я", data = "x" }, fields.g)
    assert.same({}, (form(MULTIPART, "--B--")))
  end)

  for reason, case in pairs {
    ["not that of a form"] = { "application/json", "{}" },
    ["needs a boundary"] = { "multipart/form-data", "" },
    ["its boundary is not in it"] = { MULTIPART, "text" },
    ["no closing boundary"] = { MULTIPART, PART .. "--B" },
    ["followed by other text"] = { MULTIPART, PART .. "--Bx\r\n--B--" },
    ["a part has no name"] = { MULTIPART, "--B\r\n\r\nx\r\n--B--" },
    ["have no end"] = { MULTIPART, "--B\r\nA: b\r\n" .. PART .. "--B--" },
    ["longer than 8192"] = {
      MULTIPART,
      "--B" .. ("\r\nA: b"):rep(2000) .. "\r\n\r\n--B--",
      "EMSGSIZE",
    },
    ["longer than 1048576"] = {
      MULTIPART,
      PART:gsub("=a", "=" .. ("a"):rep(8000)):rep(140) .. "--B--",
      "EMSGSIZE",
    },
    ["more than 10000"] = { MULTIPART, PART:rep(10001) .. "--B--", "EMSGSIZE" },
    ["10000 fields"] = { URLENCODED, ("a&"):rep(10001), "EMSGSIZE" },
  } do
    it("fails with: " .. reason, function()
      local fields, message, code = form(case[1], case[2])
      assert.same({ nil, case[3] or "EINVAL" }, { fields, code })
      assert.matches(reason, message, 1, true)
    end)
  end
end)

describe("cookies", function()
  local function cookies(text)
    return http.cookies { headers = { cookie = text } }
  end

  it("are read as browsers send them", function()
    assert.same({}, cookies(nil))
    local text = 'a=1; b="x y";c = e=f== ; a=2; alone; =v; d='
    assert.same({ a = "1", b = "x y", c = "e=f==", d = "" }, cookies(text))
  end)

  it("carry any text as text", function()
    local text = '"a; Secure\r\nX: 1, я\\ %41+\0"'
    assert.not_matches('[%c ;,"\\\128-\255]', http.cookie("n", text))
    assert.same({ n = text }, cookies(http.cookie("n", text)))
  end)

  it("take attributes", function()
    assert.equal("n=7", http.cookie("n", 7, { secure = false }))
    assert.equal(
      "n=a/b=; Domain=h; Path=/; Expires=Sun, 06 Nov 1994 08:49:37 GMT; Max-Age=0; SameSite=Lax; "
        .. "Secure; HttpOnly",
      http.cookie("n", "a/b=", {
        domain = "h",
        path = "/",
        expires = 784111777,
        max_age = 0,
        same_site = "lax",
        secure = true,
        http_only = true,
      })
    )
  end)

  it("refuse what would change their meaning", function()
    assert_misuse("not a valid name", http.cookie, "a=b", "")
    assert_misuse("has a semicolon", http.cookie, "n", "", { path = "/; Domain=evil" })
    assert_misuse("'same_site' must be", http.cookie, "n", "", { same_site = "Lax; x" })
    assert_misuse("'expires' must be", http.cookie, "n", "", { expires = 0 / 0 })
    assert_misuse("unknown option 'httponly'", http.cookie, "n", "", { httponly = true })
  end)
end)

describe("http.unescape and http.parse_query", function()
  it("undo http.escape", function()
    local text = "a b+c/%я\0&="
    assert.equal(text, http.unescape(http.escape(text)))
    assert.same(
      { [text] = { text } },
      http.parse_query(http.escape(text) .. "=" .. http.escape(text))
    )
  end)

  it("keep a broken escape, and differ on a plus", function()
    assert.equal("a+b%zz%4", http.unescape "a+b%zz%4")
    assert.same({ a = { "1 2", "x=%", "" }, [""] = { "v" } }, http.parse_query "?a=1+2&&a=x=%&a&=v")
    assert.same({}, http.parse_query "")
  end)
end)

describe("http.metrics", function()
  it("gives every figure of lull.stats, in a form that promtool accepts", function()
    local server <close> = web.serve(http.metrics)
    local text = web.curl { server.url }
    local result = require("lull.process").run({ "promtool", "check", "metrics" }, { stdin = text })
    assert.same({ 0, "" }, { result.code, result.stderr })
    local function assert_listed(prefix, figures)
      for name, figure in pairs(figures) do
        if type(figure) == "table" then
          assert_listed(prefix .. name .. "_", figure)
        else
          assert.matches("\n" .. prefix .. name .. "[%l_]* %d", text)
        end
      end
    end
    assert_listed("lull_", require("lull").stats())
  end)
end)
