-- A real PostgreSQL on loopback, with its files in a folder of its own. All calls here block.
--
--   local server <close> = postgres.start(certificates.make())
--   server.port      on 127.0.0.1, for the user "lull", with the password "secret"
--
-- It offers TLS, and asks for the password in the form of MD5 or SCRAM: see `method`.
local command = require "spec.support.command"
local daemon = require "spec.support.daemon"

local postgres = {}

local function shell(line)
  local result = command.shell(line)
  assert(result.code == 0, result.stdout .. result.stderr)
  return (result.stdout:gsub("\n$", ""))
end

-- Debian keeps the programs off the PATH. PostgreSQL refuses to run as root.
local function program(name)
  local folders = "$(ls -dv /usr/lib/postgresql/*/bin | tail -n 1):$PATH"
  local path = shell(("PATH=%s command -v %s"):format(folders, name))
  if shell "id -u" ~= "0" then return { path } end
  return { "setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", path }
end

local function append(words, ...)
  return table.move({ ... }, 1, select("#", ...), #words + 1, words)
end

local Server = {}
Server.__index = Server

function Server:close()
  local _ <close> = self.folder
  self.daemon:stop "QUIT"
end
Server.__close = Server.close

-- `method` is "md5" or "scram-sha-256".
function postgres.start(certificates, method)
  local folder = command.folder()
  local data = folder / "data"
  command.write_file(folder / "password", "secret")
  command.write_file(folder / "server.pem", command.read_file(certificates.server.cert))
  command.write_file(folder / "server.key", command.read_file(certificates.server.key))
  shell(
    ("cd %s && chmod 600 server.key && { [ $UID != 0 ] || chown -R nobody .; }"):format(
      command.quote(folder.path)
    )
  )
  local made = command.run(
    append(
      program "initdb",
      "--no-sync",
      "--no-locale",
      "--encoding=UTF8",
      "--username=lull",
      "--pwfile=" .. folder / "password",
      "--auth=" .. method,
      data
    )
  )
  assert(made.code == 0, made.stderr)
  local self = setmetatable({ folder = folder }, Server)
  self.daemon = daemon.on_free_port(function(port)
    self.port = port
    local words =
      append(program "postgres", "-D", data, "-F", "-h", "127.0.0.1", "-p", port, "-k", "", "-l")
    append(
      words,
      "--ssl-cert-file=" .. folder / "server.pem",
      "--ssl-key-file=" .. folder / "server.key"
    )
    return daemon.start(words, folder / "log", "ready to accept connections", "QUIT")
  end)
  return self
end

return postgres
