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

---@param module string
---@param scheme string
---@param tls lull.TlsOptions?
---@return boolean is_met
local function measure(module, scheme, tls)
  local listener <close> = assert(net.listen("127.0.0.1", 0, { tls = tls }))
  lull.spawn({ daemon = true }, listener.serve, listener, answer)
  local request, url = require(module).request, ("%s://127.0.0.1:%d"):format(scheme, listener.port)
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

local plain, secure = measure("socket.http", "http"), measure("ssl.https", "https", tls)
lull.exit(plain and secure)
