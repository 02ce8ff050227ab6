-- Sends a large body through a lull proxy between two lull servers, each way, on loopback. Exits 1
-- if a byte is missing, or if any of the three processes has taken 40 MiB or more. Needs Linux.
-- Usage: lull proxy.lua [MIB]
local fs = require "lull.fs"
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"

local LIMIT_MIB = 40
local PIECE = ("0123456789abcde\n"):rep(4096)

local function pieces(mib)
  return function(out)
    for _ = 1, mib * 16 do
      assert(out:write(PIECE))
    end
  end
end

local function count_bytes(stream)
  local count = 0
  while true do
    local data, message, code = stream:read()
    if code == "EOF" then return count end
    count = count + #assert(data, message)
  end
end

local HOP_BY_HOP = "connection keep-alive proxy-authorization te trailer upgrade expect host "

local function end_to_end(headers)
  for name in (HOP_BY_HOP .. (headers.connection or "")):lower():gmatch "[^, \t]+" do
    headers[name] = nil
  end
  return headers
end

-- Each makes a handler, from the URL of the next server.
local roles = {}

function roles.origin()
  return function(request)
    if request.method == "GET" then return 200, pieces(request.query.mib) end
    return 200, count_bytes(request.body)
  end
end

function roles.proxy(origin)
  return function(request)
    if not request.target:find "^/" then return 400 end
    local has_body = request.headers["content-length"] or request.headers["transfer-encoding"]
    local response = http.request {
      url = origin .. request.target,
      method = request.method,
      headers = end_to_end(request.headers),
      body = has_body and request.body,
      stream = true,
      decompress = false,
      redirects = 0,
    }
    if not response then return 502 end
    return response.status, response.body, end_to_end(response.headers)
  end
end

function roles.front(proxy)
  return function(request)
    local mib = request.query.mib
    if request.path == "/up" then
      return 200, assert(http.request { url = proxy, method = "PUT", body = pieces(mib) }).body
    end
    local response <close> = assert(http.get(proxy .. "/?mib=" .. mib, { stream = true }))
    return 200, count_bytes(response.body)
  end
end

if roles[arg[1]] then
  local listener = assert(net.listen("127.0.0.1", 0))
  assert(fs.stdout:write("http://127.0.0.1:", listener.port, "\n"))
  return http.serve(listener, roles[arg[1]](arg[2]), { stream = true })
end

local mib = math.tointeger(tonumber(arg[1] or 1024))
local servers, url, is_met = {}, "", true
for index, role in ipairs { "origin", "proxy", "front" } do
  local child = assert(process.spawn({ arg[-1], arg[0], role, url }, { stdout = "pipe" }))
  servers[index], url = { role = role, child = child }, assert(child.stdout:read_line())
end

for _, way in ipairs { "up", "down" } do
  local start = lull.now()
  local answer = assert(http.get(("%s/%s?mib=%d"):format(url, way, mib), { timeout = 600 })).body
  print(("%-6s %s of %d bytes in %.1f s"):format(way, answer, mib << 20, lull.now() - start))
  is_met = is_met and tonumber(answer) == mib << 20
end

for _, server in ipairs(servers) do
  local status = assert(fs.read(("/proc/%d/status"):format(server.child.pid)))
  local peak = tonumber(status:match "VmHWM:%s*(%d+)") / 1024
  print(("%-6s %.1f MiB at most (the target is under %d)"):format(server.role, peak, LIMIT_MIB))
  is_met = is_met and peak < LIMIT_MIB
  server.child:close()
end
os.exit(is_met)
