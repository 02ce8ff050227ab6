-- Servers and raw clients on loopback, for specs of HTTP.
local assert = require "luassert"
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"

local web = {}

local function start(listener, serve, ...)
  local server = { listener = listener, port = listener.port }
  server.url = "http://127.0.0.1:" .. tostring(listener.port)
  server.task = lull.spawn(serve, listener, ...)
  return setmetatable(server, {
    __close = function()
      server.task:cancel()
      lull.shield(lull.gather_settled, server.task)
      listener:close()
    end,
  })
end

-- Each gives {url=, port=, listener=, task=}, for `<close>`.

function web.serve(handler, options, listener)
  return start(listener or assert(net.listen("127.0.0.1", 0)), http.serve, handler, options)
end

-- Keeps what it is asked in `requests`, and answers with the `status` and `to` of the query.
function web.recorder()
  local requests = {}
  local server = web.serve(function(request)
    requests[#requests + 1] = request
    local status = math.tointeger(tonumber(request.query.status or "200"))
    return status, "from " .. request.path, { location = request.query.to }
  end)
  server.requests = requests
  return server
end

-- `handler` gets each connection's Stream.
function web.serve_raw(handler)
  local listener = assert(net.listen("127.0.0.1", 0))
  return start(listener, listener.serve, handler)
end

-- Sends `response` as it is to each request.
function web.serve_text(response)
  return web.serve_raw(function(stream)
    web.read_head(stream)
    stream:write(response)
  end)
end

-- The text of a response with status 200.
function web.ok(body, fields)
  return ("HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s"):format(fields or "", #body, body)
end

-- Reads up to an empty line. Gives the first line and the headers, or nil at the end of input.
function web.read_head(stream)
  local first, headers = stream:read_line(), {}
  if not first then return nil end
  for line in stream:lines() do
    if line == "" then break end
    local name, value = line:match "^([^:]+): ?(.*)"
    name = name:lower()
    headers[name] = headers[name] and headers[name] .. "\n" .. value or value
  end
  return first, headers
end

-- Gives {line=, status=, headers=, body=}, or nil at the end of input.
function web.read_response(stream, has_no_body)
  local line, headers = web.read_head(stream)
  if not line then return nil end
  local length = not has_no_body and tonumber(headers["content-length"]) or 0
  return {
    line = line,
    status = tonumber(line:match "^HTTP/1%.1 (%d%d%d) "),
    headers = headers,
    body = length > 0 and assert(stream:read_exactly(length)) or "",
  }
end

-- Connects, and sends the pieces if there are any.
function web.connect(server, ...)
  local stream = assert(net.connect("127.0.0.1", server.port))
  if ... then assert(stream:write(...)) end
  return stream
end

-- Runs the curl command, untouched by its configuration and by proxies, and gives its output.
function web.curl(arguments, stdin)
  local words = { "curl", "-q", "-sS", "--noproxy", "*", table.unpack(arguments) }
  local result = assert(process.run(words, { stdin = stdin }))
  assert(result.code == 0, result.stderr)
  return result.stdout
end

return web
