-- For a build without the optional libraries: the core works, and the rest says what to install.
local lull = require "lull"
local net = require "lull.net"

assert(lull.to_thread(math.abs, -1) == 1)
local listener <close> = assert(net.listen("127.0.0.1", 0))

local uses = {
  ["libssl-dev"] = function()
    net.connect("127.0.0.1", listener.port, { tls = true })
  end,
  ["libcurl4-openssl-dev"] = function()
    require("lull.http").get("http://127.0.0.1:" .. listener.port)
  end,
  ["llhttp"] = function()
    require("lull.http").serve(listener, print)
  end,
  ["libsimdjson-dev"] = function()
    require("lull.json").decode "1"
  end,
  ["libwslay-dev"] = function()
    require("lull.websocket").connect("ws://127.0.0.1:" .. listener.port)
  end,
  ["libhiredis-dev"] = function()
    require("lull.redis").queue("redis://127.0.0.1:" .. listener.port, "jobs")
  end,
  ["libsqlite3-dev"] = function()
    require("lull.sqlite").open ":memory:"
  end,
}

for package, use in pairs(uses) do
  local ok, message = lull.try(lull.timeout, 10, use)
  message = tostring(message)
  assert(not ok and message:find(package, 1, true), ("no word of %s: %s"):format(package, message))
end
