-- A /health endpoint answers from inside the loop, with the loop's lag. So when one handler blocks,
-- the endpoint cannot say so: it goes silent. Only a monitor outside the loop sees that happen.
-- (lull also names the line that blocked, on stderr.)
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"

-- Only a virtual clock still reads 0 here. The monitor, in another process, would not share it.
if lull.now() == 0 then return print "This scenario needs real time: leave out --virtual-time." end

-- The monitor is this script in a second process. It prints each change, and ends on a recovery.
local function monitor(url)
  local function poll_until(healthy)
    while true do
      local response = http.get(url, { timeout = 0.5 })
      if (response ~= nil) == healthy then
        print("monitor: " .. (response and "healthy, " .. response.body or "no answer"))
        return io.stdout:flush()
      end
      lull.sleep(0.1)
    end
  end
  poll_until(true)
  poll_until(false)
  poll_until(true)
end

if arg[1] then return monitor(arg[1]) end

local function handle(request)
  if request.path == "/health" then
    return 200, ("worst lag %.1f s"):format(lull.stats().lag.max)
  end
  lull.blocking_sleep(2) -- the mistake
  return 200, "a report"
end

local listener <close> = assert(net.listen("127.0.0.1", 0))
local url = "http://127.0.0.1:" .. listener.port
lull.spawn({ daemon = true }, http.serve, listener, handle)
lull.spawn({ daemon = true }, function() -- lag is how late due work runs, so keep some due
  while true do
    lull.sleep(0.1)
  end
end)

local first = -1 -- the lull command is the first word before the script
while arg[first - 1] do
  first = first - 1
end
local watcher <close> =
  assert(process.spawn({ arg[first], arg[0], url .. "/health" }, { stdout = "pipe" }))
print(assert(watcher.stdout:read_line()))

print "asking for a report, whose handler blocks for 2 s"
local report = lull.spawn(http.get, url .. "/report")
for line in watcher.stdout:lines() do
  print(line)
end
assert(report:await())
