--- How fast simulated runs are, in processor time and in real time.
--- Usage: lua5.4 simulation.lua [SEEDS], with the build's folder in LUA_CPATH.
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local sim = require "lull.sim"

local seeds = math.tointeger(tonumber(arg[1] or "1000"))

local function start_server()
  sim.host("shop", function()
    http.serve(assert(net.listen("0.0.0.0", 80)), function(request)
      return 200, "got " .. request.path
    end)
  end)
end

local function three_requests()
  start_server()
  for index = 1, 3 do
    assert(assert(http.get("http://shop/" .. index)).body == "got /" .. index)
  end
end

--- Each try gives up after 5 s, and the next comes 5 s later.
---@param try function Gives a true value once it gets through.
local function retry_for_an_hour(try)
  start_server()
  sim.partition("localhost", "shop")
  lull.spawn(function()
    lull.sleep(3600)
    sim.heal("localhost", "shop")
  end)
  while not select(2, lull.within(5, try)) do
    lull.sleep(5)
  end
  assert(lull.now() >= 3600)
end

---@param name string
---@param fn function
local function measure(name, fn)
  local processor, real = os.clock(), lull.time()
  fn()
  print(
    ("%-52s %7.3f s of CPU %7.3f s real"):format(name, os.clock() - processor, lull.time() - real)
  )
end

measure(seeds .. " seeds of an HTTP server and three requests", function()
  for seed = 1, seeds do
    lull.run({ simulate = true, seed = seed }, three_requests)
  end
end)

measure("an hour of HTTP requests across a partition", function()
  lull.run({ simulate = true, seed = 1 }, retry_for_an_hour, function()
    return http.get "http://shop/"
  end)
end)

measure("an hour of TCP connections across a partition", function()
  lull.run({ simulate = true, seed = 1 }, retry_for_an_hour, function()
    local stream <close> = net.connect("shop", 80)
    return stream ~= nil
  end)
end)
