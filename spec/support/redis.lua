-- A real Redis on loopback, with its files in a folder of its own. All calls here block.
--
--   local server <close> = redis.start { appendonly = "yes", requirepass = "secret" }
--   server.port, server.path          its TCP port on 127.0.0.1, and its Unix socket
--   server:cli("XLEN", "jobs")        what redis-cli prints, without the last line feed
--   server:stop("KILL")               the default is "TERM"
--   server:restart()                  on the same port and files
--
-- The table holds settings of redis.conf. With `tls = certificates.make()`, the port speaks TLS.
local command = require "spec.support.command"
local daemon = require "spec.support.daemon"

local redis = {}

local Server = {}
Server.__index = Server

local function launch(self, port)
  local tls = self.settings.tls
  local all = { bind = "127.0.0.1", port = port, unixsocket = self.path, save = "" }
  all.dir = self.folder.path
  if tls then
    all.port, all["tls-port"], all["tls-auth-clients"] = 0, port, "no"
    all["tls-cert-file"], all["tls-key-file"] = tls.server.cert, tls.server.key
    all["tls-ca-cert-file"] = tls.ca
  end
  for name, value in pairs(self.settings) do
    if name ~= "tls" then all[name] = value end
  end
  local words = { "redis-server" }
  for name, value in pairs(all) do
    table.move({ "--" .. name, value }, 1, 2, #words + 1, words)
  end
  self.port = port
  return daemon.start(words, self.folder / "log", "eady to accept connections", "KILL")
end

function Server:cli(...)
  local words = { "redis-cli", "-s", self.path }
  local password = self.settings.requirepass
  if password then table.move({ "--no-auth-warning", "-a", password }, 1, 3, 4, words) end
  local result = command.run(table.move({ ... }, 1, select("#", ...), #words + 1, words))
  assert(result.code == 0, result.stderr)
  return (result.stdout:gsub("\n$", ""))
end

function Server:stop(signal)
  self.daemon:stop(signal or "TERM")
end

function Server:restart()
  self:stop()
  self.daemon = assert(launch(self, self.port))
end

function Server:close()
  local _ <close> = self.folder
  self:stop "KILL"
end
Server.__close = Server.close

function redis.start(settings)
  local folder = command.folder()
  local self = setmetatable({ folder = folder, path = folder / "socket" }, Server)
  self.settings = settings or {}
  self.daemon = daemon.on_free_port(function(port)
    return launch(self, port)
  end)
  return self
end

return redis
