local calls = require "spec.support.calls"
local command = require "spec.support.command"
local fs = require "lull.fs"
local http = require "lull.http"
local lull = require "lull"
local web = require "spec.support.web"

local fails, ok = calls.fails, web.ok
local CHUNKED = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
local PIECE = ("x"):rep(1 << 16)

local function chunk(text)
  return ("%x\r\n%s\r\n"):format(#text, text)
end

local function read_chunk(stream)
  local size = tonumber(assert(stream:read_line()), 16)
  return assert(stream:read_exactly(size + 2)):sub(1, -3)
end

-- Keeps all that follows the head of one request, up to the end of its connection.
local function serve_silently()
  local rest = lull.future()
  local server = web.serve_raw(function(stream)
    web.read_head(stream)
    local pieces = {}
    repeat
      local piece = stream:read()
      pieces[#pieces + 1] = piece
    until not piece
    rest:resolve(table.concat(pieces))
  end)
  server.rest = rest
  return server
end

describe("an error of a body's function that the call cannot raise", function()
  it("is reported, unless it only passes on a failed write", function()
    local result = command.script [[
      local http, lull = require "lull.http", require "lull"
      local listener <close> = require("lull.net").listen("127.0.0.1", 0)
      lull.spawn({ daemon = true }, http.serve, listener, function(request)
        if request.path == "/never" then lull.sleep(math.huge) end
        return 413
      end, { stream = true })
      lull.on_report(function(report)
        if report.kind == "failure" then print(report.error) end
      end)
      local url, piece = "http://127.0.0.1:" .. listener.port, ("x"):rep(65536)
      local function write_on(out)
        while true do assert(out:write(piece)) end
      end
      assert(http.post(url, function(out) lull.shield(write_on, out) end).status == 413)
      assert(http.post(url, function(out)
        lull.shield(pcall, write_on, out)
        error("after the answer", 0)
      end).status == 413)
      lull.group(function(group)
        http.post(url .. "/never", function()
          local _ <close> = lull.defer(function() error("in cleanup", 0) end)
          group:cancel()
          lull.sleep(math.huge)
        end)
      end)
    ]]
    assert.equal("after the answer\nin cleanup\n", result.stdout)
  end)
end)

describe("a streamed response", function()
  it("is returned at the end of its head, and read as it comes", function()
    local asked = lull.queue()
    local server <close> = web.serve_raw(function(stream)
      web.read_head(stream)
      stream:write(CHUNKED)
      for text in asked:items() do
        stream:write(chunk(text))
      end
      stream:write(chunk "")
    end)
    local response <close> = assert(http.get(server.url, { stream = true }))
    assert.same({ 200, "lull.Stream" }, { response.status, getmetatable(response.body) })
    assert.equal(0, lull.select(response.body, 0))
    assert.is_false(lull.within(0.001, response.body.read, response.body))
    asked:put "one\ntw"
    assert.equal("one", response.body:read_line())
    asked:put "o\n"
    assert.equal("two", response.body:read_line())
    asked:close()
    fails("EOF", server.url, response.body:read())
    fails("EBADF", server.url, response.body:write "no")
  end)

  it("holds the server back while nobody reads #virtual", function()
    local written, total = 0, 1024
    local server <close> = web.serve_raw(function(stream)
      web.read_head(stream)
      stream:write "HTTP/1.1 200 OK\r\n\r\n"
      while written < total and stream:write(PIECE) do
        written = written + 1
      end
    end)
    local response <close> = assert(http.get(server.url, { stream = true }))
    lull.sleep(1)
    assert.is_true(written < total, written)
    local size = 0
    repeat
      local data = response.body:read()
      size = size + #(data or "")
    until not data
    assert.equal(total * #PIECE, size)
  end)

  it("gives what came, and then a failure that is not EOF, if it is cut off", function()
    for _, text in ipairs { CHUNKED .. chunk "some", ok("some more"):sub(1, -6) } do
      local server <close> = web.serve_text(text)
      local response <close> = assert(http.get(server.url, { stream = true }))
      assert.equal("some", response.body:read_exactly(4))
      fails("EPROTO", server.url, response.body:read())
    end
  end)

  it("hangs up when it is closed or collected", function()
    local left = lull.queue()
    local server <close> = web.serve_raw(function(stream)
      web.read_head(stream)
      stream:write(CHUNKED)
      stream:read_all()
      left:put(true)
    end)
    local body
    do
      local response <close> = assert(http.get(server.url, { stream = true }))
      body = response.body
    end
    assert.is_true(left:get())
    fails("EBADF", "closed", body:read())
    lull
      .spawn(function()
        assert(http.get(server.url, { stream = true }))
      end)
      :await()
    collectgarbage()
    collectgarbage()
    assert.is_true(left:get())
  end)

  it("leaves its connection for the next request once it is read", function()
    local connections = 0
    local server <close> = web.serve_raw(function(stream)
      connections = connections + 1
      while web.read_head(stream) do
        stream:write(CHUNKED, chunk "[1]", chunk "")
      end
    end)
    for _ = 1, 3 do
      assert.same({ 1 }, assert(http.get(server.url, { stream = true })):json())
    end
    assert.equal(1, connections)
  end)

  it("is limited only by a max_body that is given", function()
    local huge <close> = web.serve_raw(function(stream)
      stream:write "HTTP/1.1 200 OK\r\nContent-Length: 9000000000\r\n\r\n"
      stream:read_all()
    end)
    local _ <close> = assert(http.get(huge.url, { stream = true }))
    fails("EMSGSIZE", "max_body", http.get(huge.url, { stream = true, max_body = 3 }))
    local chunked <close> = web.serve_raw(function(stream)
      web.read_head(stream)
      stream:write(CHUNKED)
      lull.sleep(0.01)
      stream:write(chunk "four", chunk "")
    end)
    fails(
      "EMSGSIZE",
      "max_body",
      (function()
        local response, message, code = http.get(chunked.url, { stream = true, max_body = 3 })
        if not response then return nil, message, code end
        return response.body:read_all()
      end)()
    )
  end)
end)

describe("a request's body", function()
  it("may be a Stream, which is copied and closed", function()
    local folder <close> = command.folder()
    local text = ("0123456789"):rep(50000)
    command.write_file(folder / "file", text)
    local server <close> = web.recorder()
    for _, length in ipairs { false, #text, tostring(#text) } do
      local file = assert(fs.open(folder / "file"))
      assert(http.post(server.url, file, { headers = { ["Content-Length"] = length } }))
      local request = table.remove(server.requests)
      assert.is_true(request.body == text)
      assert.equal(length and tostring(length) or nil, request.headers["content-length"])
      assert.equal(not length and "chunked" or nil, request.headers["transfer-encoding"])
      fails("EBADF", "closed", file:read())
    end
    local file = assert(fs.open(folder / "file"))
    fails("EINVAL", "http://[", http.post("http://[", file))
    fails("EBADF", "closed", file:read())
    fails("EBADF", "the request's body failed", http.post(server.url, file))
  end)

  it("may be a function, each of whose writes leaves at once", function()
    local seen = lull.queue()
    local server <close> = web.serve_raw(function(stream)
      web.read_head(stream)
      repeat
        local text = read_chunk(stream)
        seen:put(text)
      until text == ""
      stream:write(ok "thanks")
    end)
    local response = assert(http.post(server.url, function(out)
      assert(out:write "one")
      assert.equal("one", seen:get())
      assert(out:write("", "two"))
      assert.equal("two", seen:get())
    end))
    assert.equal("thanks", response.body)
  end)

  it("may be empty", function()
    local server <close> = web.recorder()
    for _, headers in ipairs { {}, { ["content-length"] = 0 } } do
      assert(
        http.request { url = server.url, method = "PUT", body = function() end, headers = headers }
      )
      local request = table.remove(server.requests)
      assert.same({ "PUT", "" }, { request.method, request.body })
    end
  end)

  it("waits for a slow server, and is left when the request times out #virtual", function()
    local server <close> = web.serve_raw(function()
      lull.sleep(math.huge)
    end)
    local written, was_left = 0, false
    local function body(out)
      local _ <close> = lull.defer(function()
        was_left = true
      end)
      while written < 1024 and out:write(PIECE) do
        written = written + 1
      end
    end
    fails("ETIMEDOUT", "timed out", http.post(server.url, body, { timeout = 5 }))
    assert.is_true(was_left and written > 0 and written < 1024, written)
  end)

  it("never looks whole if its function raises, and the error reaches the caller", function()
    local problem = {}
    for expected, headers in pairs { [chunk "some"] = {}, som = { ["content-length"] = 4 } } do
      local server <close> = serve_silently()
      local _, raised = pcall(http.post, server.url, function(stream)
        local out <close> = stream
        out:write "some"
        error(problem)
      end, { headers = headers })
      assert.equal(problem, raised)
      assert.equal(expected, server.rest:await())
    end
  end)

  it("never looks whole if its function fails or aborts", function()
    for code, ending in pairs {
      ENOENT = function()
        return nil, "no such file", "ENOENT"
      end,
      ECONNABORTED = function(out)
        out:abort()
      end,
    } do
      local server <close> = serve_silently()
      local function body(out)
        out:write "some"
        return ending(out)
      end
      fails(code, "the request's body", http.post(server.url, body))
      assert.equal(chunk "some", server.rest:await())
    end
  end)

  it("must have the length that it declares", function()
    for code, pieces in pairs { EPROTO = { "so" }, EMSGSIZE = { "some", "more" } } do
      local server <close> = serve_silently()
      local function body(out)
        for _, piece in ipairs(pieces) do
          assert(out:write(piece))
        end
      end
      local options = { headers = { ["content-length"] = 4 } }
      fails(code, "content-length", http.post(server.url, body, options))
      assert.is_true(#server.rest:await() < 4)
    end
  end)

  it("goes on while a streamed response is read", function()
    local server <close> = web.serve_raw(function(stream)
      web.read_head(stream)
      stream:write(CHUNKED)
      repeat
        local is_read, text = pcall(read_chunk, stream)
      until not is_read or not stream:write(chunk(text:upper())) or text == ""
    end)
    for _, is_spoilt in ipairs { false, true } do
      local lines = lull.queue()
      local response <close> = assert(http.post(server.url, function(out)
        for line in lines:items() do
          out:write(line .. "\n")
        end
        assert(not is_spoilt, "out of lines")
      end, { stream = true }))
      for _, line in ipairs { "one", "two" } do
        lines:put(line)
        assert.equal(line:upper(), response.body:read_line())
      end
      lines:close()
      fails(
        is_spoilt and "ECONNABORTED" or "EOF",
        is_spoilt and "out of lines" or "",
        response.body:read()
      )
    end
  end)

  it("is cancelled once the response is closed", function()
    local server <close> = web.serve_raw(function(stream)
      web.read_head(stream)
      stream:write(CHUNKED)
      stream:read_all()
    end)
    local left = lull.event()
    local response = assert(http.post(server.url, function()
      local _ <close> = lull.defer(function()
        left:set()
      end)
      lull.sleep(math.huge)
    end, { stream = true }))
    response.body:close()
    left:wait()
  end)

  it("is not sent twice, so a redirect that asks for that is the response", function()
    local server <close> = web.recorder()
    local function status_after(status)
      return assert(http.post(("%s/?status=%d&to=/end"):format(server.url, status), function(out)
        out:write "once"
      end)).status
    end
    assert.same({ 307, 200 }, { status_after(307), status_after(303) })
    assert.equal(3, #server.requests)
  end)
end)
