-- A Redis on loopback in a scratch folder, for the benchmarks of the queue. $REDIS_SERVER names
-- another program than redis-server, such as valkey-server.
local fs = require "lull.fs"
local net = require "lull.net"
local process = require "lull.process"

---@class bench.RedisServer
---@field url string
---@field port integer
---@field folder any
---@field argv (string|number)[]
---@field child lull.Process
local Server = {}
Server.__index = Server

function Server:start()
  self.child = assert(process.spawn(self.argv))
end

function Server:kill()
  self.child:kill "SIGKILL"
  self.child:wait()
end

function Server:__close()
  local _ <close> = self.folder
  self.child:close()
end

--- Gives what redis-cli prints.
---@return string
function Server:cli(...)
  return assert(process.run({ "redis-cli", "-p", self.port, ... }, { check = true })).stdout
end

---@param ... string Further arguments of the server.
---@return bench.RedisServer
return function(...)
  local probe = assert(net.listen("127.0.0.1", 0))
  local self = setmetatable({ port = probe.port, folder = assert(fs.temp_dir()) }, Server)
  probe:close()
  self.url = "redis://127.0.0.1:" .. self.port
  local program = os.getenv "REDIS_SERVER" or "redis-server"
  local place = { program, "--bind", "127.0.0.1", "--port", self.port, "--dir", self.folder.path }
  local settings = { "--save", "", "--logfile", "log", ... }
  self.argv = table.move(settings, 1, #settings, #place + 1, place)
  self:start()
  return self
end
