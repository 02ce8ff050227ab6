-- Drivers against real servers. In each test, ten tasks wait in the server for something that only
-- an eleventh gives, so it ends only if they run side by side.
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local postgres = require "spec.support.postgres"
local redis = require "spec.support.redis"

local function expect(output, source, ...)
  local result = command.script(source:format(...))
  assert.equal(0, result.code, result.stderr)
  assert.equal(output, result.stdout)
end

describe("Redis", function()
  local server

  setup(function()
    server = redis.start()
  end)

  teardown(function()
    server:close()
  end)

  local POPPING = [[
    local sum, giver = 0, connect()
    lull.group(function(group)
      for _ = 1, 10 do
        group:spawn(function()
          local client = connect()
          local value = client:blpop("jobs", 0)[2]
          sum = sum + value
          release(client)
        end)
      end
      while not blocked(giver) do lull.sleep(0.01) end
      for value = 1, 10 do giver:rpush("jobs", value) end
    end)
    print(sum)
  ]]

  it("serves redis-lua, over TCP and a Unix socket", function()
    for _, address in ipairs { "tcp://127.0.0.1:" .. server.port, "unix://" .. server.path } do
      expect("55\n", [[
        require "lull.luasocket"
        local redis = dofile "/usr/share/lua/5.3/redis.lua"
        local function connect() return redis.connect(%q) end
        local function release(client) client:quit() end
        local function blocked(client)
          return client:info("clients").clients.blocked_clients == "10"
        end
      ]] .. POPPING, address)
    end
  end)

  it("serves lua-resty-redis, from a pool, over TCP and a Unix socket", function()
    local addresses = { '"localhost", ' .. server.port, ("%q"):format("unix:" .. server.path) }
    for _, address in ipairs(addresses) do
      expect("55\n1\ttrue\n", [[
        require "lull.cosocket"
        local redis = dofile(os.getenv "LULL_RESTY_REDIS")
        local function connect()
          local client = redis:new()
          assert(client:connect(%s))
          return client
        end
        local function release(client) assert(client:set_keepalive()) end
        local function blocked(client) return client:info("clients"):find "blocked_clients:10" end
      ]] .. POPPING .. [[
        print(connect():get_reused_times(), connect():get "absent" == ngx.null)
      ]], address)
    end
  end)
end)

describe("PostgreSQL, with an upgrade to TLS,", function()
  local made, server

  setup(function()
    made = certificates.make()
    server = postgres.start(made, "md5")
  end)

  teardown(function()
    server:close()
    made:close()
  end)

  local LOCKING = [[
    local open = require "spec.io.drivers.postgres_client"
    local holder = open(tcp(), %d, upgrade)
    holder:query "select pg_advisory_lock(1)"
    lull.group(function(group)
      for _ = 1, 10 do
        group:spawn(function()
          local client = open(tcp(), %d, upgrade)
          client:query "select pg_advisory_xact_lock(1)"
          release(client.sock)
        end)
      end
      local waiting = "select count(*) from pg_locks where not granted"
      repeat lull.sleep(0.01) until holder:query(waiting) == "10"
      holder:query "select pg_advisory_unlock(1)"
    end)
    print(holder:query "select ssl from pg_stat_ssl where pid = pg_backend_pid()")
    print(#holder:query "select repeat('x', 1000000)")
  ]]

  it("serves a client on LuaSocket", function()
    expect("t\n1000000\necdsa-with-SHA256\n", [[
      require "lull.luasocket"
      local tcp = require("socket").tcp
      local function release(sock) sock:close() end
      local function upgrade(plain)
        local parameters = { mode = "client", protocol = "any", verify = "peer", cafile = %q }
        local sock = assert(require("ssl").wrap(plain, parameters))
        assert(sock:dohandshake())
        return sock
      end
    ]] .. LOCKING .. [[
      print(holder.sock:getpeercertificate():getsignaturename())
    ]], made.ca, server.port, server.port)
  end)

  it("serves a client on cosockets, from a pool", function()
    expect("t\n1000000\n1\t2\necdsa-with-SHA256\n", [[
      require "lull.cosocket"
      local tcp = ngx.socket.tcp
      local function release(sock) assert(sock:setkeepalive()) end
      local function upgrade(sock) return assert(sock:sslhandshake(false)) and sock end
    ]] .. LOCKING .. [[
      local again = open(tcp(), %d)
      print(again.sock:getreusedtimes(), again:query "select 1 + 1")
      local tls = require("resty.openssl.ssl").from_socket(again.sock)
      print(tls:get_peer_certificate():get_signature_name())
    ]], server.port, server.port, server.port)
  end)
end)
