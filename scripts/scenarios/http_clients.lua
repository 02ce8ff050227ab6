-- A page takes a second to come, and three gathered jobs each fetch it. A blocking client holds the
-- loop, so they take turns: three seconds. With `lull.http` they wait together: one second.
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"

-- Only a virtual clock still reads 0 here. The server, in another process, would not share it.
if lull.now() == 0 then return print "This scenario needs real time: leave out --virtual-time." end

-- The server is this script in a second process. On our own loop, the blocking client would stop
-- the very server that it waits for.
if arg[1] == "server" then
  local listener = assert(net.listen("127.0.0.1", 0))
  print(listener.port)
  io.stdout:flush()
  return http.serve(listener, function()
    lull.sleep(1)
    return 200, "page"
  end)
end

local first = -1 -- the lull command is the first word before the script
while arg[first - 1] do
  first = first - 1
end
local server <close> = assert(process.spawn({ arg[first], arg[0], "server" }, { stdout = "pipe" }))
local url = "http://127.0.0.1:" .. assert(server.stdout:read_line())

local function fetch_blocking()
  local curl <close> = assert(io.popen("curl --silent --show-error --noproxy 127.0.0.1 " .. url))
  return curl:read "a"
end

local function fetch_waiting()
  return assert(http.get(url)).body
end

local function fetch_three(name, fetch)
  local start = lull.now()
  local pages = lull.gather { fetch, fetch, fetch }
  print(("%s: %s in %.0f s"):format(name, table.concat(pages, " "), lull.now() - start))
end

fetch_three("blocking client", fetch_blocking)
fetch_three("lull.http", fetch_waiting)
