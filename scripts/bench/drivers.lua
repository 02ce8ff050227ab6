--- 100 requests by LuaSocket's `socket.http`, and by LuaSec's `ssl.https`, to a server that takes a
--- second for each. Exits 1 unless each hundred ends within 2 s.
--- Usage: lull scripts/bench/drivers.lua
require "lull.luasocket"
local fs = require "lull.fs"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"

local REQUESTS, TARGET = 100, 2

---@param stream lull.Stream
local function answer(stream)
  for line in stream:lines() do
    if line == "" then break end
  end
  lull.sleep(1)
  stream:write "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
end

-- The server is this script in a process of its own, with perhaps a certificate and a key.
if arg[1] == "serve" then
  local tls = arg[2] and { cert = arg[2], key = arg[3] }
  local listener = assert(net.listen("127.0.0.1", 0, { tls = tls }))
  print(listener.port)
  io.stdout:flush()
  listener:serve(answer)
end

---@param module string
---@param scheme string
---@param ... string For the server.
---@return boolean is_met
local function measure(module, scheme, ...)
  local argv = { arg[-1], "--slow", "0", arg[0], "serve", ... }
  local server <close> = assert(process.spawn(argv, { stdout = "pipe" }))
  local url = ("%s://127.0.0.1:%s"):format(scheme, assert(server.stdout:read_line()))
  local request = require(module).request
  local began = lull.now()
  lull.group(function(group)
    for _ = 1, REQUESTS do
      group:spawn(function()
        assert(assert(request(url)) == "ok")
      end)
    end
  end)
  local seconds = lull.now() - began
  print(
    ("%-12s %d requests of 1 s: %.2f s (target %d s)"):format(module, REQUESTS, seconds, TARGET)
  )
  return seconds < TARGET
end

local folder <close> = assert(fs.temp_dir())
local tls = { cert = folder.path .. "/cert.pem", key = folder.path .. "/key.pem" }
-- stylua: ignore
assert(process.run({
  "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost",
  "-keyout", tls.key, "-out", tls.cert,
}, { check = true }))

local plain, secure =
  measure("socket.http", "http"), measure("ssl.https", "https", tls.cert, tls.key)
lull.exit(plain and secure)
