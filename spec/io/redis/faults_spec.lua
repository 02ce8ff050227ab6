-- A Redis queue when connections, servers and workers fail, and how it logs in.
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local live = require "spec.support.live"
local lull = require "lull"
local net = require "lull.net"
local queues = require "spec.support.redis_queues"
local redis = require "lull.redis"
local servers = require "spec.support.redis"

local DURABLE = { appendonly = "yes", appendfsync = "always" }

-- The start of a script that has the local `queue`.
local function opening(server, options)
  local source = "local queue = assert(require('lull.redis').queue(%q, 'jobs', { %s })) "
  return source:format(queues.url(server), options or "")
end

describe("a Redis queue whose connection is cut", function()
  -- Cuts the connection once, at the request that matches or at its reply.
  local function cut(proxy, hook, pattern)
    proxy[hook] = function(_, request)
      if not request:find(pattern) then return false end
      proxy[hook] = nil
      return true
    end
  end

  for _, hook in ipairs { "on_request", "on_reply" } do
    it("puts, delivers and acknowledges once, " .. hook, function()
      local server <close> = servers.start()
      local reports <close> = queues.reports()
      local proxy <close> = queues.proxy(server)
      local queue <close> = queues.open(proxy, { attempts = 1 })
      cut(proxy, hook, "parcel")
      queue:put "parcel"
      assert.equal("1", server:cli("XLEN", "jobs"))
      cut(proxy, hook, '"want"')
      assert.equal("parcel", queue:get())
      cut(proxy, hook, '"done"')
      queue:task_done()
      queue:join()
      assert.equal("0", server:cli("XLEN", "jobs:failed"))
      assert.equal(3, select(2, tostring(reports):gsub("reconnecting", "")))
    end)
  end

  it("does not put later what was cancelled while Redis stood still", function()
    local server <close> = servers.start()
    local proxy <close> = queues.proxy(server)
    local queue <close> = queues.open(proxy)
    local go = lull.event()
    proxy.on_request = function()
      go:wait()
    end
    assert.is_false(lull.within(0.1, queue.put, queue, "late"))
    go:set()
    assert.same({}, queues.drain(queue))
  end)
end)

describe("a Redis queue whose server", function()
  it("restarts keeps its items and its leases, and says so", function()
    local server <close> = servers.start(DURABLE)
    local reports <close> = queues.reports()
    local holder <close> = queues.open(server, { lease = 0.6 })
    holder:put(1)
    holder:get()
    server:stop "KILL"
    local put = lull.spawn(holder.put, holder, 2)
    assert.is_false(lull.within(0.7, holder.put, holder, "cancelled") and true)
    server:restart()
    local other <close> = queues.open(server, { lease = 0.6 })
    assert.equal(2, other:get())
    put:await()
    holder:task_done()
    assert.same({}, queues.drain(other))
    assert.matches("reconnecting.*connected again", tostring(reports))
  end)

  it("comes back empty goes on", function()
    local server <close> = servers.start()
    local _ <close> = queues.reports()
    local queue <close> = queues.open(server)
    local get = lull.spawn(queue.get, queue)
    lull.sleep(0.05)
    server:restart()
    queue:put(1)
    assert.equal(1, get:await())
  end)

  it("is still loading waits for it", function()
    local server <close> = servers.start()
    local reports <close> = queues.reports()
    local listener <close> = assert(net.listen("127.0.0.1", 0))
    local opened = lull.spawn(queues.open, listener)
    for _ = 1, 2 do
      local stream <close> = assert(listener:accept())
      stream:read()
      stream:write "-LOADING Redis is loading the dataset in memory\r\n"
    end
    local stream <close> = assert(listener:accept())
    local upstream <close> = assert(net.connect("127.0.0.1", server.port))
    lull.group(function(group)
      for from, to in pairs { [stream] = upstream, [upstream] = stream } do
        group:spawn(function()
          while to:write(from:read() or "") do
            lull.sleep(0)
          end
        end)
      end
      local queue <close> = opened:await()
      queue:put(1)
      group:cancel()
    end)
    assert.equal(1, #reports)
    assert.matches("LOADING", reports[1])
  end)

  it("is down is tried for a moment, and then gives a failure", function()
    local server <close> = servers.start()
    server:stop()
    local url = ("redis://:hunter2@127.0.0.1:%d"):format(server.port)
    local queue, message, code = redis.queue(url, "jobs")
    assert.same({ nil, "ECONNREFUSED" }, { queue, code })
    assert.not_matches("hunter2", message)
    local opened = lull.spawn(queues.open, server)
    lull.sleep(0.05)
    server:restart()
    opened:await():disconnect()
  end)

  it("is not Redis gives a failure that does not quote the password", function()
    for answer, expected in pairs {
      ["HTTP/1.1 400 Bad Request\r\n"] = "EPROTO",
      ["-ERR unknown command 'AUTH', with args beginning with: 'hunter2'\r\n"] = "EREDIS",
      [":1\r\n:1\r\n"] = "EPROTO",
    } do
      local listener <close> = assert(net.listen("127.0.0.1", 0))
      local opened = lull.spawn(redis.queue, "redis://:hunter2@127.0.0.1:" .. listener.port, "jobs")
      local stream <close> = assert(listener:accept())
      stream:write(answer)
      local _, message, code = opened:await()
      assert.equal(expected, code)
      assert.not_matches("hunter2", message)
    end
  end)
end)

describe("a Redis URL", function()
  it("gives the password, the user and the database", function()
    local server <close> = servers.start { requirepass = "p@ss/w:rd%" }
    server:cli("ACL", "SETUSER", "ann", "on", ">secret", "~jobs*", "+@all", "-@dangerous")
    for _, login in ipairs { ":p@ss/w:rd%25", "default:p%40ss%2Fw%3Ard%25", "ann:secret" } do
      local url = ("redis://%s@127.0.0.1:%d/3"):format(login, server.port)
      local queue <close> = assert(redis.queue(url, "jobs"))
      queue:put(1)
      assert.equal(
        "lull.RedisQueue: Redis queue 'jobs' at 127.0.0.1:" .. server.port,
        tostring(queue)
      )
    end
    assert.equal("3", server:cli("-n", 3, "XLEN", "jobs"))
    for _, login in ipairs { "", ":hunter2@" } do
      local _, message, code =
        redis.queue(("redis://%s127.0.0.1:%d"):format(login, server.port), "j")
      assert.equal("EACCES", code)
      assert.not_matches("hunter2", message)
    end
  end)

  it("that is wrong is not quoted", function()
    for _, url in ipairs {
      "http://:hunter2@127.0.0.1:1",
      "redis://:hunter2",
      "redis://ann:hunter2",
      "redis://:hunter2@",
      "redis://:hunter2@127.0.0.1:99999",
      "redis://127.0.0.1:1?password=hunter2",
    } do
      local _, message, code = redis.queue(url, "jobs")
      assert.equal("EINVAL", code)
      assert.not_matches("hunter2", message)
    end
  end)

  it("with rediss verifies the server", function()
    local made <close> = certificates.make()
    local server <close> = servers.start { tls = made }
    local url = "rediss://localhost:" .. server.port
    assert.equal("ECERT", select(3, redis.queue(url, "jobs")))
    local queue <close> = assert(redis.queue(url, "jobs", { tls = { ca = made.ca } }))
    local get = lull.spawn(queue.get, queue)
    lull.sleep(0.1)
    server:cli("XADD", "jobs", "*", "item", "1")
    assert.equal(1, get:await())
  end)
end)

describe("a worker of a Redis queue", function()
  it("that is killed leaves its item to another", function()
    local server <close> = servers.start()
    local queue <close> = queues.open(server, { lease = 0.3 })
    queue:put(1)
    local worker <close> = live.start(
      opening(server, "lease = 0.3") .. "print(queue:get()) io.stdout:flush() lull.sleep(60)"
    )
    worker:expect "^1$"
    worker:signal "KILL"
    assert.same({ 1 }, queues.drain(queue))
  end)

  for _, attempts in ipairs { 2, 4 } do
    it(("that one item kills %d times fails that item alone"):format(attempts), function()
      local server <close> = servers.start()
      local queue <close> = queues.open(server)
      for item = 1, 40 do
        queue:put(item)
      end
      queue:close()
      local source = opening(server, "lease = 0.3, attempts = " .. attempts)
        .. "lull.each(queue, function(item) if item == 20 then os.exit(9) end "
        .. "lull.sleep(0.001) end)"
      for _ = 1, attempts do
        assert.equal(9, command.script(source).code)
      end
      local last = command.script(source)
      assert.equal(0, last.code)
      assert.matches("has moved to 'jobs:failed'", last.stderr)
      assert.equal("1", server:cli("XLEN", "jobs:failed"))
      assert.matches("item\n20\n", server:cli("XRANGE", "jobs:failed", "-", "+"))
      assert.equal("0", server:cli("XLEN", "jobs"))
    end)
  end

  it("ends without disconnect, and gives back what it holds", function()
    local server <close> = servers.start()
    local source = "queue:put(1) queue:put(2) queue:get() queue:get() queue:task_done()"
    local result = command.script(opening(server) .. source, "--strict", "--slow", "0")
    assert.same({ 0, "" }, { result.code, result.stderr })
    local queue <close> = queues.open(server)
    assert.same({ 2 }, lull.timeout(20, queues.drain, queue))
  end)

  it("can use the queue in its cleanup while the program exits", function()
    local server <close> = servers.start()
    local result = command.script(opening(server) .. [[
      local _ <close> = lull.defer(function()
        queue:put "first"
        queue:get()
        queue:put "last words"
        queue:task_done()
      end)
      lull.exit(3)]])
    assert.equal(3, result.code, result.stderr)
    local queue <close> = queues.open(server)
    assert.same({ "last words" }, queues.drain(queue))
  end)

  it("renews its lease in a run that follows a long one", function()
    local server <close> = servers.start()
    local result = command.plain_script(([[
      local function open()
        return require("lull.redis").queue(%q, "jobs", { lease = 1 })
      end
      local queue = lull.run({ virtual_time = true }, function()
        lull.sleep(1000)
        local queue = open()
        queue:put(1)
        lull.sleep(1)
        return queue
      end)
      lull.run(function()
        queue:get()
        local other = open()
        print(lull.within(2.2, other.get, other))
      end)]]):format(queues.url(server)))
    assert.equal("false\n", result.stdout, result.stderr)
  end)

  it("uses one queue in several runs", function()
    local server <close> = servers.start()
    local result = command.plain_script(([[
      local queue = lull.run(require("lull.redis").queue, %q, "jobs")
      lull.run(lull.within, 0.05, queue.get, queue)
      lull.run(queue.put, queue, 7)
      print(lull.run(queue.get, queue))
      queue:disconnect()]]):format(queues.url(server)))
    assert.equal("7\n", result.stdout, result.stderr)
  end)
end)
