-- For .ci/newest: uses each library, and then checks that every copy in memory is the new one.
local lull = require "lull"
local net = require "lull.net"

local prefix = assert(os.getenv "LULL_NEWEST") .. "/"

lull.run(function()
  local listener <close> = assert(net.listen("127.0.0.1", 0))
  lull.spawn(function()
    assert(listener:accept()):close()
  end)
  assert(not net.connect("127.0.0.1", listener.port, { tls = true }))
end)
dofile ".ci/installed.lua"

local paths = {}
for line in io.lines "/proc/self/maps" do
  paths[line:match "/.*" or ""] = true
end

-- Lua is either a library or the interpreter itself.
for _, name in ipairs { "lua", "uv", "curl", "ssl", "crypto", "sqlite3" } do
  local found
  for path in pairs(paths) do
    if path:find("/lib" .. name .. "[%d.]*%.so") or path:find("/" .. name .. "[%d.]*$") then
      assert(path:sub(1, #prefix) == prefix, path .. " is loaded")
      found = path
    end
  end
  print((assert(found, name .. " is not loaded")))
end
