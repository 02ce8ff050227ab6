local calls = require "spec.support.calls"
local core = require "spec.support.core"
local http = require "lull.http"
local lull = require "lull"
local net = require "lull.net"
local sim = require "lull.sim"
local skip = require "spec.support.skip"
local sockets = require "spec.support.sockets"

local fails = calls.fails

local function echo()
  local listener <close> = assert(net.listen("0.0.0.0", 7))
  listener:serve(sockets.echo)
end

local function echo_datagrams()
  local udp <close> = assert(net.udp("0.0.0.0", 7))
  while true do
    udp:send(udp:receive())
  end
end

local function ask(stream, line)
  assert(stream:write(line, "\n"))
  return stream:read_line()
end

local function is_silent(fn, ...)
  return not lull.within(1000, fn, ...)
end

local function raises(text, fn, ...)
  core.contains(tostring(core.raised(fn, ...)), text)
end

-- Each test starts its own runs, which a test's task cannot: so they are run as they are declared.
local function simulated(name, fn, seeds)
  local ok, problem = pcall(function()
    lull.run({ simulate = true }, fn)
    for seed = 1, seeds or 0 do
      lull.run({ simulate = true, seed = seed }, fn)
    end
  end)
  it(name, function()
    assert.is_true(ok, tostring(problem))
  end)
end

describe("a host", function()
  simulated("is reached by its name at once, in no time", function()
    sim.host("bank", echo)
    local stream <close> = assert(net.connect("Bank", 7))
    assert.equal("hello", ask(stream, "hello"))
    assert.equal(0, lull.now())
    fails("ECONNREFUSED", "bank:8", net.connect("bank", 8))
    fails("ECONNREFUSED", "localhost:7", net.connect("localhost", 7))
    fails("EAI_NONAME", "bnak", net.connect("bnak", 7))
    fails("EHOSTUNREACH", "10.9.9.9", net.connect("10.9.9.9", 7))
  end)

  simulated("may be named by any private address", function()
    sim.host("bank", echo)
    for _, address in ipairs { "10.0.0.1", "10.0.0.2", "192.168.0.1" } do
      sim.host(address, echo)
      local stream <close> = assert(net.connect(address, 7))
      assert.equal(address, ask(stream, address))
    end
  end)

  simulated("has its own ports, and keeps what it spawns", function()
    for _, name in ipairs { "a", "b" } do
      sim.host(name, function()
        lull.spawn(function()
          http.serve(assert(net.listen("127.0.0.1", 80)), function(request)
            return 200, request.path == "/own" and assert(http.get "http://127.0.0.1/").body or name
          end)
        end)
      end)
    end
    assert.equal("a", assert(http.get "http://a/own").body)
    assert.equal("b", assert(http.get "http://b/own").body)
  end, 20)

  simulated("reaches localhost, and a host that is declared after it", function()
    local listener <close> = assert(net.listen("127.0.0.1", 9))
    sim.host("a", function()
      local from <close> = assert(net.connect("b", 7))
      local to <close> = assert(net.connect("localhost", 9))
      to:write(ask(from, "passed on"))
    end)
    sim.host("b", echo)
    local stream <close> = assert(listener:accept())
    assert.equal("passed on", stream:read_all())
    assert.equal(net.resolve("a")[1], (stream:peer()))
  end, 20)

  simulated("is silent after a crash, and resets its peers after the restart", function()
    local starts = 0
    local bank = sim.host("bank", function()
      starts = starts + 1
      echo()
    end)
    local stream <close> = assert(net.connect("bank", 7))
    local idle <close> = assert(net.connect("bank", 7))
    assert.equal("a", ask(stream, "a"))
    bank:crash()
    assert.is_true(is_silent(ask, stream, "b"))
    local connecting = lull.spawn(net.connect, "bank", 7)
    assert.is_true(is_silent(connecting.await, connecting))
    bank:restart()
    fails("ECONNRESET", "bank", stream:read())
    fails("ECONNRESET", "bank", idle:read())
    local fresh <close> = connecting:await()
    assert.equal("c", ask(fresh, "c"))
    assert.equal(2, starts)
    stream:abort()
  end, 20)

  simulated("sends nothing from its cleanup, and takes no time for it", function()
    local bank = sim.host("bank", function()
      local listener <close> = assert(net.listen("0.0.0.0", 7))
      local stream <close> = assert(listener:accept())
      local _ <close> = lull.defer(function()
        lull.shield(function()
          stream:write "goodbye"
          lull.sleep(5)
        end)
      end)
      core.forever()
    end)
    local stream <close> = assert(net.connect("bank", 7))
    lull.sleep(1)
    bank:crash()
    assert.equal(1, lull.now())
    assert.is_true(is_silent(stream.read, stream))
  end)

  simulated("can restart itself, and outlives the host that started it", function()
    local starts, self = 0, nil
    self = sim.host("a", function()
      starts = starts + 1
      if starts > 1 then return end
      sim.host("b", echo)
      self:restart()
      starts = 100
    end)
    lull.sleep(1)
    assert.equal(2, starts)
    local stream <close> = assert(net.connect("b", 7))
    assert.equal("up", ask(stream, "up"))
  end)

  simulated("gives an HTTP client a failure, and then a new connection", function()
    local shop = sim.host("shop", function()
      http.serve(assert(net.listen("0.0.0.0", 80)), function()
        return 200, "open"
      end)
    end)
    assert(http.get "http://shop/")
    shop:crash()
    local posting = lull.spawn(http.post, "http://shop/", "order")
    lull.sleep(1)
    fails("ETIMEDOUT", "connecting", http.get("http://shop/", { connect_timeout = 60 }))
    shop:restart()
    assert.is_nil(posting:await())
    assert.equal("open", assert(http.get "http://shop/").body)
  end, 20)
end)

describe("busy hosts", function()
  local it_at_speed = skip.under("sanitizer collector", "a million steps take too long")

  it_at_speed("are no deadlock while their test sleeps #simulate", function()
    sim.host("clock", function()
      while true do
        lull.sleep(0.001)
      end
    end)
    lull.sleep(1100)
    assert.equal(1100, lull.now())
  end)
end)

-- What arrives is the start of what was sent, whatever happens to the hosts and the links.
describe("faults at random", function()
  local NAMES = { "a", "b", "c" }

  local function talk(name)
    local stream <close> = net.connect(name, 7)
    for index = 1, stream and 5 or 0 do
      local line = tostring(index):rep(math.random(40000))
      local answer = stream:write(line, "\n") and stream:read_line()
      if not answer then return stream:abort() end
      assert(answer == line)
    end
  end

  local function node()
    lull.spawn(echo)
    while true do
      lull.within(math.random() * 3, talk, NAMES[math.random(3)])
      lull.sleep(0.1)
    end
  end

  simulated("corrupt no connection", function()
    local hosts = {}
    for index, name in ipairs(NAMES) do
      hosts[index] = sim.host(name, node)
    end
    for _ = 1, 20 do
      lull.sleep(math.random() ^ 4)
      local index, fault = math.random(3), math.random(4)
      if fault <= 2 then
        hosts[index][fault == 1 and "crash" or "restart"](hosts[index])
      else
        sim[fault == 3 and "partition" or "heal"](NAMES[index], NAMES[index % 3 + 1])
      end
    end
  end, 30)
end)

describe("a link", function()
  simulated("takes its latency each way", function()
    sim.link("bank", "localhost", { latency = 0.25 })
    sim.host("bank", echo)
    local stream <close> = assert(net.connect("bank", 7))
    assert.equal(0.5, lull.now())
    ask(stream, "a")
    assert.equal(1, lull.now())
  end, 5)

  simulated("joins hosts by their addresses too", function()
    sim.host("bank", echo)
    local address = net.resolve("bank")[1]
    sim.link("127.0.0.1", address, { latency = 0.25 })
    local stream <close> = assert(net.connect("bank", 7))
    assert.equal(0.5, lull.now())
    sim.partition("localhost", address)
    assert.is_true(is_silent(ask, stream, "held"))
    sim.heal("localhost", "bank")
    assert.equal("held", stream:read_line())
    raises("different", sim.partition, "bank", address)
  end)

  simulated("draws its latency from a range", function()
    sim.host("bank", echo)
    sim.link("localhost", "bank", { latency = { 1, 2 } })
    assert(net.connect("bank", 7)):close()
    assert.is_true(lull.now() >= 2 and lull.now() <= 4)
  end, 20)

  simulated("drops its share of datagrams, and only delays TCP", function()
    sim.host("bank", function()
      lull.gather(echo, echo_datagrams)
    end)
    sim.link("localhost", "bank", { latency = 0, loss = 0.3 })
    local udp <close>, answers = assert(net.udp("0.0.0.0", 0)), 0
    for _ = 1, 300 do
      udp:send("ping", "bank", 7)
      if lull.within(1, udp.receive, udp) then answers = answers + 1 end
    end
    assert.is_true(answers > 100 and answers < 200, answers)
    local stream <close>, start = assert(net.connect("bank", 7)), lull.now()
    for index = 1, 30 do
      assert.equal(tostring(index), ask(stream, index))
    end
    assert.is_true(lull.now() > start)
  end, 3)

  simulated("holds TCP's bytes during a partition, and drops datagrams", function()
    sim.host("bank", function()
      lull.gather(echo, echo_datagrams)
    end)
    local udp <close> = assert(net.udp("0.0.0.0", 0))
    local stream <close> = assert(net.connect("bank", 7))
    sim.partition("bank", "localhost")
    udp:send("lost", "bank", 7)
    assert.is_true(is_silent(ask, stream, "held"))
    assert.is_true(is_silent(net.connect, "bank", 7))
    sim.heal("localhost", "bank")
    assert.equal("held", stream:read_line())
    udp:send("kept", "bank", 7)
    assert.equal("kept", (udp:receive()))
  end, 20)

  simulated("holds a writer back, and keeps the order of its bytes", function()
    local near <close>, far = sockets.pair()
    local text = sockets.FLOOD:sub(1, 2 ^ 20)
    local writing = lull.spawn(near.write, near, text)
    assert.is_true(is_silent(writing.await, writing))
    assert.is_true(far:read_exactly(#text) == text)
    far:close()
  end, 10)
end)

describe("seeds", function()
  local splits, late, slow = 0, 0, 0
  for seed = 1, 200 do
    lull.run({ simulate = true, seed = seed }, function()
      lull.sleep(1)
      if lull.now() > 1 then late = late + 1 end
      local near <close>, far = sockets.pair()
      local start = lull.now()
      near:write "hello"
      if far:read() ~= "hello" then splits = splits + 1 end
      if lull.now() - start > 0.1 then slow = slow + 1 end
      far:close()
    end)
  end

  it("split some reads, and make some timers and a few packets late", function()
    assert.is_true(splits > 0 and late > 0 and slow > 0 and slow < 50)
  end)
end)

describe("lull.sim", function()
  local old_host, old_stream, old_listener

  simulated("refuses bad arguments", function()
    old_host = sim.host("bank", echo)
    old_stream, old_listener = assert(net.connect("bank", 7)), sockets.listen()
    raises("already", sim.host, "BANK", echo)
    raises("already", sim.host, "localhost", echo)
    raises("host name expected", sim.host, "", echo)
    raises("function expected", sim.host, "a")
    raises("no host 'bnak'", sim.partition, "localhost", "bnak")
    raises("different", sim.heal, "bank", "bank")
    raises("from 0 to 1", sim.link, "localhost", "bank", { loss = 0 / 0 })
    raises("{least, most}", sim.link, "localhost", "bank", { latency = { 2, 1 } })
    raises("unknown option", sim.link, "localhost", "bank", { delay = 1 })
    raises("with a colon", old_host.crash)
  end)

  it("works only in a simulated run, and its sockets end with that", function()
    raises("needs a simulated run", sim.host, "a", echo)
    raises("its run has ended", old_host.restart, old_host)
    fails("ENETDOWN", "bank", old_stream:read())
    fails("ENETDOWN", "127.0.0.1", old_listener:accept())
    old_stream:abort()
    old_listener:close()
  end)
end)
