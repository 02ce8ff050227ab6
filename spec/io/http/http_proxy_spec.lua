-- The proxy of docs/http.md, between a client and a server.
local command = require "spec.support.command"
local lull = require "lull"
local web = require "spec.support.web"

local source = command.read_file("docs/http.md"):match "local HOP_BY_HOP.-\nlocal back"
local proxy_to = assert(
  load("local http = require 'lull.http' " .. source:gsub("local back$", "return proxy_to"))
)()

local function proxy_for(origin)
  return web.serve(proxy_to(origin.url), { stream = true, on_error = function() end })
end

describe("a proxy", function()
  it("passes large bodies each way, with a length or in chunks", function()
    local large = ("0123456789abcde\n"):rep(256 * 1024)
    local lengths = {}
    local origin <close> = web.serve(function(request)
      lengths[#lengths + 1] = request.headers["content-length"] or "none"
      return 200, request.body
    end)
    local proxy <close> = proxy_for(origin)
    for _, field in ipairs { "X-Plain: 1", "Transfer-Encoding: chunked" } do
      assert.is_true(web.curl({ "-H", field, "--data-binary", "@-", proxy.url }, large) == large)
    end
    assert.same({ tostring(#large), "none" }, lengths)
  end)

  it("passes on the headers of the message, and not those of the connection", function()
    local seen
    local origin <close> = web.serve(function(request)
      seen = request.headers
      return 302, "abc", { location = "/b", ["set-cookie"] = { "a=1", "b=2" } }
    end)
    local proxy <close> = proxy_for(origin)
    local fields = "Connection: Hop\r\nHop: 1\r\nKept: 2\r\n\r\n"
    local stream <close> =
      web.connect(proxy, "HEAD / HTTP/1.1\r\n", fields, "GET / HTTP/1.1\r\n", fields)
    local headers = web.read_response(stream, true).headers
    assert.same({ "3", "a=1\nb=2" }, { headers["content-length"], headers["set-cookie"] })
    local response = web.read_response(stream)
    assert.same({ 302, "abc" }, { response.status, response.body })
    assert.same({ "2" }, { seen.kept, seen.hop, seen["transfer-encoding"] })
  end)

  it("makes no response that is cut off look whole", function()
    local origin <close> =
      web.serve_text "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
    local proxy <close> = proxy_for(origin)
    local stream <close> = web.connect(proxy, "GET / HTTP/1.0\r\n\r\n")
    local text, _, code = stream:read_all()
    assert.is_true(code == "ECONNRESET" or text:find "^HTTP/1.1 502" ~= nil)
  end)

  it("makes no upload that is cut off look whole", function()
    local begun, outcome = lull.event(), lull.future()
    local origin <close> = web.serve(function(request)
      begun:set()
      outcome:resolve(select(3, request.body:read_all()))
      return 204
    end, { stream = true })
    local proxy <close> = proxy_for(origin)
    local stream =
      web.connect(proxy, "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
    begun:wait()
    stream:close()
    assert.equal("EPROTO", outcome:await())
  end)
end)
