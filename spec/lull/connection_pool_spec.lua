local calls = require "spec.support.calls"
local core = require "spec.support.core"
local lull = require "lull"

describe("a connection pool #virtual", function()
  local opened, closed, open_now, most_open

  local function make(options)
    opened, closed, open_now, most_open = 0, {}, 0, 0
    options.open = options.open
      or function()
        opened, open_now = opened + 1, open_now + 1
        most_open = math.max(most_open, open_now)
        return opened
      end
    options.close = options.close
      or function(connection)
        lull.sleep(0.25)
        closed[#closed + 1], open_now = connection, open_now - 1
      end
    return lull.connection_pool(options)
  end

  local function identity(...)
    return ...
  end

  local function hold(connection, seconds)
    lull.sleep(seconds)
    return connection
  end

  it("opens on demand, reuses, and passes arguments and results", function()
    local pool <close> = make { size = 3 }
    assert.equal(0, opened)
    assert.same({ 1, nil, "b", n = 3 }, table.pack(pool:use(identity, nil, "b")))
    assert.equal(1, pool:use(identity))
  end)

  it("serves in order of arrival, with at most `size` connections", function()
    local pool <close> = make { size = 2 }
    local note, notes = core.journal()
    lull.map({ "a", "b", "c", "d", "e" }, function(name)
      pool:use(function()
        note(name)
        lull.sleep(1)
      end)
    end)
    assert.equal("a@0 b@0 c@1 d@1 e@2", notes())
    assert.equal(2, most_open)
  end)

  it("opens as many as `size` for a task that has used up its turn", function()
    local pool <close> = make { size = 2 }
    local ready = lull.event()
    ready:set()
    for spent = 120, 135 do
      local began = lull.now()
      lull.gather(function()
        for _ = 1, spent do
          ready:wait()
        end
        pool:use(hold, 1)
      end, function()
        pool:use(hold, 1)
      end)
      assert.equal(1, lull.now() - began)
    end
  end)

  it("closes a connection whose function raised, was cancelled, or hid that", function()
    local pool <close> = make { size = 1 }
    local problem = {}
    assert.equal(problem, core.raised(pool.use, pool, core.fails_after(1, problem)))
    assert.equal("timeout", core.kind_raised(lull.timeout, 1, pool.use, pool, hold, 2))
    lull.timeout(1, pool.use, pool, function()
      pcall(lull.sleep, 2)
    end)
    assert.same({ 1, 2, 3 }, closed)
    assert.equal(4, pool:use(identity))
    assert.equal(1, most_open)
  end)

  it(
    "loses no place to an `open` that fails or is cancelled, or to a waiter that leaves",
    function()
      local behaviour
      local pool <close> = make {
        size = 1,
        open = function()
          return behaviour()
        end,
      }
      behaviour = core.returns_after(1, nil, "refused", "ECONNREFUSED")
      calls.fails("ECONNREFUSED", "refused", pool:use(error))
      behaviour = core.fails_after(1, "broken")
      assert.equal("broken", core.raised(pool.use, pool, error))
      behaviour = core.forever
      assert.equal("timeout", core.kind_raised(lull.timeout, 1, pool.use, pool, error))
      behaviour = core.returns_after(0, "sound")
      local holder = lull.spawn(pool.use, pool, hold, 5)
      lull.sleep(1)
      assert.equal("timeout", core.kind_raised(lull.timeout, 1, pool.use, pool, error))
      assert.same({ "sound", "sound" }, { pool:use(identity), holder:await() })
    end
  )

  it("closes what stays unused for `idle` seconds", function()
    local pool <close> = make { size = 2, idle = 10 }
    lull.gather(lull.spawn(pool.use, pool, hold, 1), lull.spawn(pool.use, pool, hold, 2))
    lull.sleep(8)
    assert.equal(2, pool:use(identity))
    lull.sleep(2)
    assert.same({ 1 }, closed)
    lull.sleep(9)
    assert.same({ 1, 2 }, closed)
    assert.equal(3, pool:use(identity))
  end)

  it("fails its waiters when it is closed, and closes each connection once it is free", function()
    local pool = make { size = 1 }
    local holder = lull.spawn(pool.use, pool, hold, 5)
    local waiter = lull.spawn(core.kind_raised, pool.use, pool, error)
    lull.sleep(1)
    assert.is_true(pool:close())
    assert.same({ "closed", 1, {} }, { waiter:await(), lull.now(), closed })
    assert.equal(1, holder:await())
    assert.same({ 1 }, closed)
    assert.equal("closed", core.kind_raised(pool.use, pool, error))
    assert.is_true(pool:close())
  end)

  it("calls the connection's own close by default, also at the end of the program", function()
    local stdout = core.script(
      0,
      [[
      local connection = { close = function() print("closed", lull.now()) end }
      lull.connection_pool { open = function() return connection end }:use(type)
      lull.sleep(1)]]
    )
    assert.equal("closed\t1.0\n", stdout)
  end)

  it("reports a close that fails or hangs, and keeps the function's error", function()
    local stdout, stderr = core.script(
      0,
      [[
      local closes = { function() error "cannot close" end, function() lull.sleep(99) end }
      for _, close in ipairs(closes) do
        local pool = lull.connection_pool { open = lull.event, close = close }
        print(select(2, pcall(pool.use, pool, function() error("mine", 0) end)), lull.now())
      end]]
    )
    assert.equal("mine\t0.0\nmine\t5.0\n", stdout)
    core.contains(stderr, "cannot close", "timeout after 5 s", "closing a connection")
  end)

  it("refuses misuse", function()
    local pool <close> = make {}
    calls.refuses("table expected", lull.connection_pool)
    calls.refuses("option 'open' is missing", lull.connection_pool, {})
    calls.refuses("option 'size'", lull.connection_pool, { open = print, size = 0 })
    calls.refuses("option 'idle'", lull.connection_pool, { open = print, idle = -1 })
    calls.refuses("unknown option 'max'", lull.connection_pool, { open = print, max = 1 })
    calls.refuses("function expected", pool.use, pool)
    calls.refuses("call it with a colon", pool.use, print)
  end)
end)
