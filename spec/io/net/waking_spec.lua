-- One event wakes one waiter, and a waiter that leaves holds up nobody.
local lull = require "lull"
local net = require "lull.net"
local sockets = require "spec.support.sockets"

local begin, HOST = sockets.begin, sockets.HOST

-- Each gives what is waited on, a function that waits for one event, and one that makes one.
local sources = {
  accept = function()
    local listener = sockets.listen()
    return listener,
      function()
        return assert(listener:accept()):close()
      end,
      function()
        sockets.connect(listener.port):close()
      end
  end,
  receive = function()
    local udp = assert(net.udp(HOST, 0))
    return udp,
      function()
        return assert(udp:receive())
      end,
      function()
        assert(udp:send("x", HOST, udp.port))
      end
  end,
}

for method, size in pairs { read = 2, read_exactly = 2, read_line = 100 } do
  sources[method] = function()
    local near, far = sockets.pair()
    return near,
      function()
        return assert(near[method](near, size))
      end,
      function()
        assert(far:write "x\n")
      end
  end
end

local function through_select(name)
  return function()
    local subject, take, make = sources[name]()
    return subject,
      function()
        local _, stream = lull.select(subject, lull.event())
        return stream and stream:close() or take()
      end,
      make
  end
end

sources["select on a stream"] = through_select "read"
sources["select on a listener"] = through_select "accept"

describe("among many tasks that wait in", function()
  for name, open in pairs(sources) do
    it(name .. ", an event wakes few", function()
      local _ <close>, take, make = open()
      local done = lull.queue()
      lull.group(function(group)
        for _ = 1, 200 do
          group:spawn({ daemon = true }, function()
            while true do
              done:put(take())
            end
          end)
        end
        lull.sleep(0)
        local before = lull.stats().switches
        for _ = 1, 20 do
          make()
          done:get()
        end
        assert.is_true(lull.stats().switches - before < 20 * 8)
      end)
    end)

    it(name .. ", events that come together reach one each", function()
      local _ <close>, take, make = open()
      local waiters = {}
      for index = 1, 10 do
        waiters[index] = begin(take)
      end
      for _ = 1, 10 do
        make()
      end
      assert.equal(10, #lull.timeout(60, lull.gather, waiters))
    end)
  end
end)

describe("the next waiter gets the event when a select that was woken", function()
  for _, name in ipairs { "accept", "read" } do
    for outcome, upset in pairs {
      ["takes another argument"] = function(_, event)
        event:set()
      end,
      ["is cancelled"] = function(task)
        task:cancel()
      end,
    } do
      it(outcome .. ", in " .. name, function()
        local subject <close>, take, make = sources[name]()
        local event = lull.event()
        local chooser = begin(lull.select, event, subject)
        local other = begin(take)
        make()
        lull.sleep(0) -- the event wakes the chooser, which runs after this task
        upset(chooser, event)
        assert.truthy(lull.timeout(60, other.await, other))
      end)
    end
  end
end)

describe("readers with different needs", function()
  it("do not hold one another up", function()
    local near <close>, far = sockets.pair()
    local long, line = begin(near.read_exactly, near, 100), begin(near.read_line, near)
    local short = begin(near.read, near, 1)
    far:write "ab"
    assert.equal("a", short:await())
    far:write "c\n"
    assert.equal("bc", line:await())
    far:close()
    assert.is_nil((long:await()))
  end)

  it("keep their order while a line comes in parts", function()
    local near <close>, far = sockets.pair()
    local first, second = begin(near.read_line, near), begin(near.read_line, near)
    far:write "o"
    lull.sleep(0.01)
    far:write "ne\ntwo\n"
    assert.same({ "one", "two" }, { lull.gather(first, second) })
    far:close()
  end)
end)
