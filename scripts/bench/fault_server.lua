--- The server of fault_soak.py. It prints its port, and writes a line to stderr for each report.
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"

lull.on_report(function(report)
  io.stderr:write(report.kind .. "\t" .. report.text:match "[^\n]*" .. "\n")
end)

local lock, large = lull.lock(), ("x"):rep(256 * 1024)

local function forever()
  lull.sleep(math.huge)
end

local function nap()
  lull.sleep(0.001)
end

local lasting = lull.spawn({ daemon = true }, forever)

local function stuck_with_cleanup()
  local _ <close> = lull.defer(nap)
  local _ <close> = lock:acquire()
  lull.queue():get()
end

--- What each path does before it is answered. The result, if any, is the body.
---@type table<string, fun(): string?>
local paths = {
  ["/fine"] = nap,
  ["/slow"] = function()
    lull.sleep(0.05)
  end,
  ["/large"] = function()
    return large
  end,
  ["/handled"] = function()
    lull.try(lull.timeout, 0.002, stuck_with_cleanup)
  end,
  ["/first"] = function()
    lull.as_completed(lasting, nap)()
  end,
  ["/raise"] = function()
    error "planned: handler"
  end,
  ["/timeout"] = function()
    lull.timeout(0.002, lull.gather, stuck_with_cleanup, forever)
  end,
  ["/each"] = function()
    lull.each({ 1, 2, 3 }, function(item)
      nap()
      assert(item ~= 2, "planned: item")
    end)
  end,
  ["/background"] = function()
    lull.spawn(error, "planned: background")
  end,
  ["/loser"] = function()
    lull.race(nap, function()
      pcall(forever)
      error "planned: loser"
    end)
  end,
}

local listener = assert(net.listen("127.0.0.1", 0))
print(listener.port)
io.stdout:flush()
http.serve(listener, function(request)
  return 200, paths[request.path]() or "fine"
end)
