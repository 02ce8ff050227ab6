-- The meaning of a Redis queue's calls. Two handles are two clients, as two processes would be.
local json = require "lull.json"
local lull = require "lull"
local queues = require "spec.support.redis_queues"
local redis = require "lull.redis"
local servers = require "spec.support.redis"

describe("a Redis queue", function()
  local server

  lazy_setup(function()
    server = servers.start()
  end)
  lazy_teardown(function()
    server:close()
  end)
  before_each(function()
    server:cli "FLUSHALL"
  end)

  local function open(options)
    return queues.open(server, options)
  end

  local function kind_of(...)
    return lull.kind(select(2, lull.try(...)))
  end

  local function keeps_waiting(task)
    lull.sleep(0.1)
    return not task:done()
  end

  it("carries JSON values in order, and keeps none that is finished", function()
    local producer <close>, items = open(), { 1, false, "é\r\n\0", { a = { 1.5 } }, json.null }
    items[6], items[7], items[8] = math.maxinteger, "", ("x"):rep(1000000)
    local consumer <close> = open()
    for _, item in ipairs(items) do
      assert.is_true(producer:put(item))
    end
    assert.same(items, queues.drain(consumer))
    assert.equal("0", server:cli("XLEN", "jobs"))
  end)

  it("wakes a get, a join and a put on a full queue by signals, not by the period", function()
    local producer <close> = open { maxsize = 2 }
    local consumer <close> = open()
    local taken = {}
    local worker = lull.spawn(function()
      for item in consumer:items() do
        taken[#taken + 1] = item
        consumer:task_done()
      end
    end)
    lull.timeout(40, function()
      for item = 1, 300, 3 do
        producer:put(item)
        producer:put(item + 1)
        producer:put(item + 2)
        producer:join()
        assert.equal(item + 2, #taken)
      end
    end)
    producer:close()
    worker:await()
  end)

  it("counts an item that is taken but unfinished towards maxsize and join", function()
    local producer <close> = open { maxsize = 1 }
    local consumer <close> = open()
    producer:put(1)
    assert.equal(1, consumer:get())
    local put, join = lull.spawn(producer.put, producer, 2), lull.spawn(producer.join, producer)
    assert.is_true(keeps_waiting(put) and not join:done())
    consumer:task_done()
    put:await()
    assert.equal(2, consumer:get())
    consumer:task_done()
    join:await()
  end)

  it("is closed for everyone, also for the puts that wait", function()
    local producer <close> = open { maxsize = 1 }
    local other <close> = open()
    producer:put(1)
    local put = lull.spawn(kind_of, producer.put, producer, 2)
    assert.is_true(keeps_waiting(put))
    other:close()
    assert.equal("closed", put:await())
    local late <close> = open()
    assert.equal("closed", kind_of(late.put, late, 3))
    assert.equal(1, late:get())
    assert.equal("closed", kind_of(late.get, late))
  end)

  it("is not drained while another client holds an item that could come back", function()
    local holder <close> = open()
    local other <close> = open()
    holder:put(1)
    holder:get()
    holder:close()
    local drain = lull.spawn(queues.drain, other)
    assert.is_true(keeps_waiting(drain))
    holder:disconnect()
    assert.same({ 1 }, drain:await())
  end)

  it("starts anew when its stream is deleted", function()
    assert.same({}, queues.drain(open()))
    server:cli("DEL", "jobs")
    local queue <close> = open()
    assert.is_true(queue:put(1))
  end)

  it("acknowledges the oldest item of the calling task", function()
    local queue <close> = open()
    for item = 1, 3 do
      queue:put(item)
    end
    queue:get()
    lull
      .spawn(function()
        assert.error_matches(function()
          queue:task_done()
        end, "more times than this task took items")
        assert.same({ 2, 3 }, { queue:get(), queue:get() })
        queue:task_done()
      end)
      :await()
    queue:disconnect()
    local next_one <close> = open()
    assert.same({ 1, 3 }, queues.drain(next_one))
  end)

  it("ends the calls that wait when it is disconnected, and leaves the queue open", function()
    local queue = open()
    local get = lull.spawn(kind_of, queue.get, queue)
    assert.is_true(keeps_waiting(get))
    assert.is_true(queue:disconnect() and queue:disconnect())
    assert.equal("closed", get:await())
    assert.equal("closed", kind_of(queue.put, queue, 1))
    local other <close> = open()
    assert.is_true(other:put(1))
  end)

  it("loses nothing and uses no attempt when gets are cancelled at any point", function()
    local queue <close> = open { attempts = 1 }
    local expected, taken, turns = {}, {}, 0
    for item = 1, 40 do
      expected[item] = item
      queue:put(item)
    end
    while #taken < 40 do
      local get = lull.spawn(function()
        local item = queue:get()
        taken[#taken + 1] = item
        queue:task_done()
      end)
      turns = turns + 1
      for _ = 1, turns % 8 do
        lull.sleep(turns % 3 == 0 and 0.0002 or 0)
      end
      get:cancel()
      lull.try(get.await, get)
    end
    table.sort(taken)
    assert.same(expected, taken)
    assert.equal("0", server:cli("XLEN", "jobs:failed"))
  end)

  it("has a cancelled put return exactly if its item went in", function()
    local queue <close> = open()
    local returned = {}
    for item = 1, 100 do
      local put = lull.spawn(function()
        queue:put(item)
        returned[#returned + 1] = item
      end)
      for _ = 1, item % 5 do
        lull.sleep(0)
      end
      put:cancel()
      lull.try(put.await, put)
    end
    assert.is_true(#returned > 0 and #returned < 100)
    assert.same(returned, queues.drain(queue))
  end)

  it("sends the calls of many tasks together", function()
    local queue <close> = open()
    server:cli("CONFIG", "RESETSTAT")
    lull.group(function(group)
      for item = 1, 2500 do
        group:spawn(queue.put, queue, item)
      end
      group:spawn(queue.close, queue)
    end)
    assert.equal("2500", server:cli("XLEN", "jobs"))
    assert.is_true(tonumber(server:cli("INFO", "commandstats"):match "evalsha:calls=(%d+)") < 10)
  end)

  it("is a source for each, which takes no more than it runs", function()
    local queue <close> = open()
    for item = 1, 20 do
      queue:put(item)
    end
    queue:close()
    local running, go = 0, lull.event()
    local pool = lull.spawn(lull.map, queue, function(item)
      running = running + 1
      go:wait()
      return item
    end, { limit = 4 })
    queues.await(function()
      return running == 4
    end)
    assert.is_true(keeps_waiting(pool))
    assert.equal("4", server:cli("XPENDING", "jobs", "lull"):match "%d+")
    go:set()
    local results = pool:await()
    assert.same({ 20, 1, 20 }, { results.n, results[1], results[20] })
    assert.equal("0", server:cli("XLEN", "jobs"))
  end)

  it("moves an item whose function always fails to the failed stream", function()
    local reports <close> = queues.reports()
    local queue <close> = open { attempts = 3 }
    queue:put "bad"
    queue:close()
    local runs = 0
    repeat
    until lull.try(lull.each, queue, function()
      runs = runs + 1
      error "no"
    end)
    assert.equal(3, runs)
    assert.matches(
      'item\n"bad"\nreason\nnot finished in 3',
      server:cli("XRANGE", "jobs:failed", "-", "+")
    )
    lull.sleep(0)
    assert.matches("has moved to 'jobs:failed'", tostring(reports))
  end)

  it("delivers again an item whose task has ended without task_done", function()
    local queue <close> = open { lease = 0.3 }
    queue:put(1)
    lull.spawn(queue.get, queue):await()
    assert.equal(1, lull.timeout(20, queue.get, queue))
  end)

  it("renews the lease of a live taker, whatever the lease of the others", function()
    local holder <close> = open { lease = 1 }
    local other <close> = open { lease = 0.05 }
    holder:put(1)
    holder:get()
    assert.is_false(lull.within(2.2, other.get, other))
  end)

  it("takes entries from other programs, and sets aside those that are not JSON", function()
    local reports <close> = queues.reports()
    server:cli("XADD", "jobs", "*", "item", "{oops")
    server:cli("XADD", "jobs", "*", "a", "1", "b", "2")
    server:cli("XADD", "jobs", "*", "from", "python", "item", "[1]")
    local queue <close> = open()
    assert.same({ 1 }, queue:get())
    queue:task_done()
    local get = lull.spawn(queue.get, queue)
    assert.is_true(keeps_waiting(get))
    server:cli("XADD", "jobs", "*", "payload", "2")
    assert.equal(2, get:await())
    assert.matches("{oops\nreason\nnot JSON", server:cli("XRANGE", "jobs:failed", "-", "+"))
    assert.equal(2, #reports)
  end)

  it("shares the work with consumers in other programs", function()
    local queue <close> = open { lease = 0.2 }
    for item = 1, 3 do
      queue:put(item)
    end
    local read = server:cli("XREADGROUP", "GROUP", "lull", "py", "COUNT", 3, "STREAMS", "jobs", ">")
    local next_id = read:gmatch "%d+%-%d+"
    local first, _, third = next_id(), next_id(), next_id()
    server:cli("XACK", "jobs", "lull", first, third)
    assert.same({ 2 }, queues.drain(queue))
    queue:join()
  end)

  it("drains a Redis that is out of memory, while puts wait", function()
    local reports <close> = queues.reports()
    local producer <close> = open { lease = 0.3 }
    producer:put(1)
    server:cli("CONFIG", "SET", "maxmemory", 1)
    local _ <close> = lull.defer(function()
      server:cli("CONFIG", "SET", "maxmemory", 0)
    end)
    local put = lull.spawn(producer.put, producer, 2)
    local consumer <close> = open()
    assert.equal(1, consumer:get())
    consumer:task_done()
    assert.is_true(keeps_waiting(put))
    assert.matches("puts are waiting: OOM", tostring(reports))
    server:cli("CONFIG", "SET", "maxmemory", 0)
    assert.is_true(put:await())
  end)

  it("has no task while it is idle, and serves across inner runs", function()
    local queue <close> = open()
    lull.run(queue.put, queue, 1)
    assert.equal(1, lull.run(queue.get, queue))
    queue:disconnect()
    local other <close> = open()
    assert.same({ 1 }, queues.drain(other))
    queues.await(function()
      return not lull.dump():find "Redis queue"
    end)
  end)

  it("refuses misuse", function()
    local queue <close> = open()
    for pattern, arguments in pairs {
      ["unknown option 'leese'"] = { open, { leese = 1 } },
      ["'lease' must be more than 0"] = { open, { lease = 0 } },
      ["'attempts' must be at least 1"] = { open, { attempts = 0 } },
      ["'maxsize': integer expected"] = { open, { maxsize = 1.5 } },
      ["needs a rediss:// URL"] = { open, { tls = true } },
      ["a name cannot be empty"] = { redis.queue, queues.url(server), "" },
      ["an item cannot be nil"] = { queue.put, queue },
      ["function"] = { queue.put, queue, { print } },
      ["call it with a colon"] = { queue.get },
    } do
      assert.matches(pattern, select(2, pcall(table.unpack(arguments))))
    end
  end)

  it("does not open over a key of another type", function()
    server:cli("SET", "jobs", "text")
    local queue, message, code = redis.queue(queues.url(server), "jobs")
    assert.same({ nil, "EREDIS" }, { queue, code })
    assert.matches("WRONGTYPE", message)
  end)
end)
