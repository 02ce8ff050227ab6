-- Uses each part of an installed lull that depends on another file or program.
local lull = require "lull"
local http = require "lull.http"
local json = require "lull.json"
local net = require "lull.net"
local sqlite = require "lull.sqlite"
local websocket = require "lull.websocket"

local function double(number)
  return 2 * number
end

lull.run(function()
  assert(lull.to_thread(double, 21) == 42)
  assert(lull.to_process(double, 21) == 42)

  assert(json.decode(json.encode(42)) == 42 and lull.to_process(json.decode, "42") == 42)

  assert(select(3, require("lull.redis").queue("no URL", "jobs")) == "EINVAL")

  local database <close> = assert(sqlite.open ":memory:")
  assert(database:query("select 2 * ? as answer", 21)[1].answer == 42)

  local listener <close> = assert(net.listen("127.0.0.1", 0))
  lull.spawn(http.serve, listener, function(request)
    if request.headers.upgrade then return websocket.accept(request, tostring) end
    return 200, "42"
  end)
  assert(assert(http.get("http://127.0.0.1:" .. listener.port)).body == "42")
  assert(assert(websocket.connect("ws://127.0.0.1:" .. listener.port)):close())
end)
