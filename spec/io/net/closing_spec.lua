local calls = require "spec.support.calls"
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local sockets = require "spec.support.sockets"

local begin, FLOOD, HOST = sockets.begin, sockets.FLOOD, sockets.HOST
local cancel, fails = calls.cancel, calls.fails

-- More than a peer's system takes unread, and less than the sender's does.
local PENDING = ("x"):rep(512 * 1024)

describe("closing", function()
  local made

  setup(function()
    made = certificates.make()
  end)

  teardown(function()
    made:close()
  end)

  for name, connect in pairs(sockets.transports) do
    describe("a stream over " .. name, function()
      local near, far

      before_each(function()
        near, far = connect(made)
      end)

      after_each(function()
        near:abort()
        far:abort()
      end)

      it("delivers what was written, with input unread and more of it late", function()
        assert(far:write "early")
        local sender = lull.spawn(function()
          return near:write(FLOOD) and near:close()
        end)
        local head = assert(far:read_exactly(#FLOOD - 100000))
        assert.is_true(sender:await())
        assert(far:write "late")
        assert.is_true(head .. assert(far:read_all()) == FLOOD)
      end)

      it("lets the peer finish an upload, and then read the answer", function()
        assert(near:write "too large")
        assert.is_true(near:close())
        assert.is_true(far:write(FLOOD))
        assert.equal("too large", far:read_all())
      end)

      it("flushes to a peer that reads only once it has sent all", function()
        cancel(near.write, near, FLOOD)
        local closer = begin(near.close, near)
        assert.is_true(far:write(FLOOD))
        assert.is_true(far:read_all() == FLOOD)
        assert.is_true(closer:await())
      end)

      it("stops a download that is given up", function()
        assert(near:write "send\n")
        assert(far:read_line())
        local writer = begin(far.write, far, FLOOD, FLOOD, FLOOD, FLOOD)
        assert(near:read(1))
        assert.is_true(near:close())
        assert.is_nil((writer:await()))
      end)

      it("reports, once, a cancelled write whose rest was lost", function()
        cancel(near.write, near, FLOOD)
        far:abort()
        lull.sleep(0.02)
        local closed, _, code = near:close()
        assert.is_nil(closed)
        assert.is_true(code == "ECONNRESET" or code == "EPIPE", code)
        assert.is_true(near:close())
      end)

      it("does not repeat a loss that a write has reported", function()
        local writer = begin(near.write, near, FLOOD)
        far:abort()
        assert.is_nil((writer:await()))
        assert.is_true(near:close())
      end)

      it("succeeds when the peer has read all and left", function()
        assert(near:write "all\n")
        assert.equal("all", far:read_line())
        assert.is_true(far:close())
        assert.equal("", near:read_all())
        assert.is_true(near:close())
      end)

      it("reports a write to a peer that had left", function()
        far:close()
        assert.equal("", near:read_all())
        assert.is_nil(near:write "unheard" and near:close())
      end)
    end)
  end

  it("reports bytes that the system had taken and a reset has dropped", function()
    local near, far = sockets.pair()
    assert(near:write(PENDING))
    far:abort()
    fails("ECONNRESET", HOST, near:close())
  end)

  it("gives a shutdown after a reset the true code", function()
    local near <close>, far = sockets.pair()
    far:abort()
    fails("ECONNRESET", HOST, near:shutdown())
  end)

  it("lingers for a collected stream too", function()
    local ends = { sockets.pair() }
    local far <close> = ends[2]
    assert(ends[1]:write(PENDING))
    ends[1] = nil
    collectgarbage()
    collectgarbage()
    assert(far:write "late")
    assert.is_true(far:read_all() == PENDING)
  end)

  it("lets go of a peer that never stops sending", function()
    local near, far = sockets.pair()
    assert(near:write "last")
    assert.is_true(near:close())
    calls.eventually(function()
      return not far:write "more"
    end)
    far:close()
  end)

  it("holds no virtual clock #virtual", function()
    local near, far = sockets.pair()
    assert(near:write(PENDING))
    local began = lull.now()
    assert.is_true(near:close())
    assert.equal(began, lull.now())
    lull.sleep(3600)
    assert.is_true(far:read_all() == PENDING)
    far:close()
  end)

  it("leaves descriptors for new connections, however many peers stay", function()
    local held = {}
    local server <close> = sockets.serve(sockets.listen(), function(stream)
      table.insert(held, (stream:read_all()))
      lull.sleep(math.huge)
    end)
    local source = [[
      for _ = 1, 100 do
        local stream <close> = assert(require("lull.net").connect("127.0.0.1", %d))
        assert(stream:write "x")
      end
      assert(io.open "/dev/null")]]
    local limited = { "sh", "-c", 'ulimit -n 32; exec "$@"', "sh", command.lull, "-e" }
    limited[#limited + 1] = source:format(server.port)
    assert.same({ code = 0, stdout = "", stderr = "" }, process.run(limited))
    calls.eventually(function()
      return table.concat(held) == ("x"):rep(100)
    end)
  end)

  describe("at the end of the program", function()
    local function start_sender(port, ending)
      local source = [[
        STREAM = assert(require("lull.net").connect("127.0.0.1", %d))
        assert(STREAM:write(("x"):rep(%d)))
        require("lull").spawn(function() end) -- ready to run, so a stall would be reported
        io.stdout:write("written\n"):flush()
        %s]]
      local words = { command.lull, "-e", source:format(port, #PENDING, ending) }
      return assert(process.spawn(words, { stdout = "pipe", stderr = "pipe" }))
    end

    for _, ending in ipairs { "return", "STREAM:close()", "os.exit(0)", "os.exit(0, true)" } do
      it("delivers after " .. ending, function()
        local listener <close> = sockets.listen()
        local child <close> = start_sender(listener.port, ending)
        local stream <close> = assert(listener:accept())
        assert.equal("written", child.stdout:read_line())
        lull.sleep(0.2)
        assert(stream:write "late")
        assert.is_true(stream:read_all() == PENDING)
        assert.equal("", child.stderr:read_all())
      end)
    end

    it("gives up on a peer that does not read, and leaves the rest to the system", function()
      local listener <close> = sockets.listen()
      local child <close> = start_sender(listener.port, "return")
      local stream <close> = assert(listener:accept())
      assert.equal("", lull.timeout(60, child.stderr.read_all, child.stderr))
      assert.is_true(stream:read_all() == PENDING)
    end)
  end)

  describe("a listener", function()
    local function connect_five(port)
      local clients = {}
      for index = 1, 5 do
        clients[index] = sockets.connect(port)
      end
      return clients
    end

    it("that is being served has its backlog served", function()
      local listener, go = sockets.listen(), lull.event()
      local server = begin(listener.serve, listener, function(stream)
        go:wait()
        stream:write "served"
      end, { max_connections = 1 })
      local clients = connect_five(listener.port)
      listener:close()
      fails("ECONNREFUSED", HOST, net.connect(HOST, listener.port))
      go:set()
      for _, client in ipairs(clients) do
        local _ <close> = client
        assert.equal("served", client:read_all())
      end
      assert.is_true(server:await())
    end)

    it("resets the backlog that a cancelled server leaves", function()
      local listener = sockets.listen()
      local server = begin(listener.serve, listener, sockets.echo, { max_connections = 1 })
      local clients = connect_five(listener.port)
      listener:close()
      server:cancel()
      fails("ECONNRESET", HOST, clients[5]:read())
      fails("EBADF", "closed", listener:accept())
    end)
  end)
end)
