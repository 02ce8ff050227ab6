-- Runs the examples of docs/drivers.md, which need servers.
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local postgres = require "spec.support.postgres"
local redis = require "spec.support.redis"

-- Debian has no pgmoon, so the specs' own client answers the example's calls.
local PGMOON = [[
local open = require "spec.io.drivers.postgres_client"
local function upgrade(plain)
  local sock = assert(require("ssl").wrap(plain, { mode = "client", protocol = "any" }))
  return assert(sock:dohandshake()) and sock
end
local function new(config)
  local client
  return {
    connect = function()
      client = open(require("socket").tcp(), config.port, upgrade)
      return true
    end,
    query = function(_, text) return { { square = client:query(text) } } end,
    disconnect = function() client.sock:close() end,
  }
end
package.loaded.pgmoon = { new = new }
]]

local function run_example(heading, preparation, variables)
  local pattern = "## " .. heading .. "\n.-```lua\n(.-)```%s*```output\n(.-)```"
  local source, output = command.read_file("docs/drivers.md"):match(pattern)
  local environment = ("local variables = { %s }\n"):format(variables)
    .. "function os.getenv(name) return variables[name] end\n"
  local result = command.script(preparation .. environment .. source)
  assert.same(
    { code = 0, stdout = output },
    { code = result.code, stdout = result.stdout },
    result.stderr
  )
end

describe("docs/drivers.md", function()
  it("has a working example for PostgreSQL", function()
    local made <close> = certificates.make()
    local server <close> = postgres.start(made, "md5")
    run_example("PostgreSQL", PGMOON, "PGPORT = " .. server.port)
  end)

  it("has a working example for Redis", function()
    local server <close> = redis.start()
    local preparation = 'package.preload.redis = loadfile "/usr/share/lua/5.3/redis.lua"\n'
    run_example("Redis", preparation, ("REDIS_URL = 'redis://127.0.0.1:%d'"):format(server.port))
  end)

  it("has a working example for SMTP", function()
    local preparation = 'local port = require("spec.io.drivers.mail_server")()\n'
    run_example("SMTP", preparation, "SMTP_PORT = port")
  end)
end)
