--- The HTTP client against a lull server in another process: the processor time of a small request,
--- and the speed and peak memory of streaming each way.
--- Usage: lull scripts/bench/http_client.lua [REQUESTS [MEBIBYTES]]
local http = require "lull.http"
local lull = require "lull"
local process = require "lull.process"

local REQUESTS, MEBIBYTES = tonumber(arg[1]) or 20000, tonumber(arg[2]) or 1024
local PIECE = ("x"):rep(1 << 16)

local SERVER = [[
  local http, net = require "lull.http", require "lull.net"
  local listener, piece = assert(net.listen("127.0.0.1", 0)), ("x"):rep(1 << 16)
  print(listener.port)
  io.flush()
  http.serve(listener, function(request)
    if request.method == "POST" then repeat until not request.body:read() end
    if not request.query.pieces then return 200, "hello" end
    return 200, function(out)
      for _ = 1, tonumber(request.query.pieces) do out:write(piece) end
    end
  end, { stream = function(request) return request.method == "POST" end })
]]

local command = 0
while arg[command - 1] do
  command = command - 1
end
local server <close> = assert(process.spawn({ arg[command], "-e", SERVER }, { stdout = "pipe" }))
local url = "http://127.0.0.1:" .. assert(server.stdout:read_line())

---@param name string
---@param fn fun()
local function measure_streaming(name, fn)
  local began = lull.now()
  fn()
  local status <close> = assert(io.open "/proc/self/status")
  local peak = tonumber(status:read("a"):match "VmHWM:%s*(%d+)") / 1024
  print(("%s: %.0f MiB/s, peak %.1f MiB"):format(name, MEBIBYTES / (lull.now() - began), peak))
end

assert(http.get(url))
local began = os.clock()
for _ = 1, REQUESTS do
  assert(http.get(url))
end
print(("small request: %.1f us of processor"):format((os.clock() - began) / REQUESTS * 1e6))

measure_streaming("download", function()
  local options = { stream = true, query = { pieces = MEBIBYTES * 16 } }
  local response <close> = assert(http.get(url, options))
  local body = response.body --[[@as lull.Stream]]
  local size = 0
  repeat
    local data = body:read()
    size = size + #(data or "")
  until not data
  assert(size == MEBIBYTES << 20)
end)

measure_streaming("upload", function()
  assert(http.post(url, function(out)
    for _ = 1, MEBIBYTES * 16 do
      assert(out:write(PIECE))
    end
  end))
end)
