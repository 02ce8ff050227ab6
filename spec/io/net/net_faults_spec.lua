local calls = require "spec.support.calls"
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local live = require "spec.support.live"
local lull = require "lull"
local sockets = require "spec.support.sockets"
local storage = require "spec.support.storage"

local begin, connect, listen, FLOOD = sockets.begin, sockets.connect, sockets.listen, sockets.FLOOD

local PRELUDE = [[
  local net, HOST = require "lull.net", "127.0.0.1"
  local function pair()
    local listener <close> = assert(net.listen(HOST, 0))
    return assert(net.connect(HOST, listener.port)), assert(listener:accept())
  end
]]

local function assert_echoes(stream)
  assert(stream:write "still here\n")
  assert.equal("still here", stream:read_line())
end

describe("a peer that", function()
  it("resets in the middle of a write harms no other connection", function()
    local failures = lull.queue()
    local server <close> = sockets.serve(listen(), function(stream)
      if stream:read_line() == "echo" then return sockets.echo(stream) end
      failures:put(select(3, stream:write(FLOOD)))
    end)
    local calm <close> = connect(server.port)
    calm:write "echo\n"
    local _ <close> = sockets.python(
      [[
import struct
client = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
client.sendall(b"flood\n")
client.recv(1)
client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))]],
      server.port
    )
    assert.equal("ECONNRESET", failures:get())
    assert_echoes(calm)
  end)

  it("has left raises no SIGPIPE, on a socket or a pipe, while `print` still does", function()
    local child <close> = live.start(PRELUDE .. [[
      local function write_until_failure(stream, ...)
        local written, _, code
        repeat written, _, code = stream:write(...) until not written
        io.stderr:write(code, " ")
      end
      for _, pieces in ipairs { { "one" }, { "two", "pieces" } } do
        local near, far = pair()
        far:close()
        near:read_all()
        write_until_failure(near, table.unpack(pieces))
      end
      local process = require "lull.process"
      local head = process.spawn({ "head", "-c1" }, { stdin = "pipe", stdout = "null" })
      write_until_failure(head.stdin, ("x"):rep(1000000))
      head:close()
      local pipe = io.popen("true", "w")
      while pipe:write "x" do end]])
    assert.same({ -13, "EPIPE EPIPE EPIPE " }, { child:finish() })
  end)

  it("never reads holds up the writer, and one write at most is kept for it", function()
    local near <close>, far = sockets.pair()
    for _ = 1, 50 do
      calls.cancel(near.write, near, FLOOD)
    end
    local closer = begin(near.close, near)
    assert.equal(#FLOOD, #far:read_all())
    closer:await()
    far:close()
  end)

  it("sends what nobody reads is held up", function()
    local near <close>, far = sockets.pair()
    local writer = begin(far.write, far, FLOOD)
    assert.equal("0", near:read(1))
    for _ = 1, 1000 do
      lull.sleep(0)
    end
    assert.is_false(writer:done())
    far:abort()
    writer:await()
  end)

  -- A turn allows 128 calls, or 1 MiB and the read that crosses it.
  for method, case in pairs {
    read = { size = 1, most_calls = 129 },
    read_line = { size = 100, most_calls = 129 },
    read_exactly = { size = 100000, most_calls = 12 },
  } do
    it("always has data for " .. method .. " leaves the others their turns", function()
      local listener <close> = listen()
      local peer <close> = sockets.python(
        [[
client = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
lines = b"line\n" * 200000
for _ in range(64): client.sendall(lines)
sys.stdin.read()]],
        listener.port
      )
      local stream = assert(listener:accept())
      local attempts, busy_turns = 0, 0
      local reader = lull.spawn(function()
        while stream[method](stream, case.size) do
          attempts = attempts + 1
        end
      end)
      while busy_turns < 20 do
        attempts = 0
        lull.sleep(0)
        assert(attempts <= case.most_calls, attempts)
        busy_turns = busy_turns + math.min(attempts, 1)
      end
      assert.is_false(reader:done())
      peer:close()
      stream:close()
      reader:await()
    end)
  end
end)

describe("a reader of a descriptor that others share", function()
  it("is given what a later reader brought in", function()
    local folder <close> = command.folder()
    local source = [[
      local first = lull.spawn(fs.stdin.read_line, fs.stdin)
      lull.sleep(0)
      local feed = assert(io.open(path, "w"))
      feed:write("-line\n"):flush()
      print(fs.stdin:read(1), lull.timeout(60, first.await, first))]]
    local result = storage.script(folder / "fifo", 'mkfifo "$FILE";', source, '<>"$FILE"')
    assert.equal("-\tline\n", result.stdout, result.stderr)
  end)
end)

describe("a terminal that is not read", function()
  it("holds up only the task that writes to it", function()
    local peer <close> = sockets.python(
      [[
import pty, subprocess
for width in (0, 6, 14, 22):
    screen, terminal = pty.openpty()
    words = [sys.argv[1], "--slow", "0", "-e", sys.argv[2] % width]
    child = subprocess.run(words, stdout=terminal, stderr=subprocess.PIPE, timeout=60)
    print(child.stderr.decode(), end=";")]],
      command.lull,
      [[
        local lull, stdout = require "lull", require("lull.fs").stdout
        lull.spawn(stdout.write, stdout, (("x"):rep(%d) .. "\n"):rep(200000))
        for _ = 1, 5 do lull.sleep(0.01) end
        io.stderr:write "went on"
        os.exit(0)]]
    )
    assert.equal(("went on;"):rep(4), peer.stdout:read_all())
  end)
end)

describe("a server that runs out of descriptors", function()
  it("says so once, does not spin, and resumes", function()
    local limited = { "sh", "-c", 'ulimit -n 64; exec "$@"', "sh", command.lull }
    local child <close> = live.start_with(limited, PRELUDE .. [[
      io.stdout:setvbuf "line"
      local listener, hoard = assert(net.listen(HOST, 0)), {}
      local accept, failures = listener.accept, {}
      debug.getmetatable(listener).methods.accept = function(self)
        local stream, message, code = accept(self)
        if code == "EMFILE" then failures[#failures + 1] = lull.now() end
        if #failures == 4 and #hoard > 0 then print "starved" end
        return stream, message, code
      end
      print("port", listener.port)
      listener:serve(function(stream)
        for line in stream:lines() do
          if line == "hoard" then
            for file in function() return (io.open "/dev/null") end do hoard[#hoard + 1] = file end
          elseif line == "release" then
            while #hoard > 0 do table.remove(hoard):close() end
          elseif line == "quit" then
            listener:close()
          end
          stream:write(line, "\n")
        end
      end)
      print("paused", failures[4] - failures[1] >= 0.3)]])
    local port = tonumber(child:expect "^port%s+(%d+)")
    local first = connect(port)
    first:write "hoard\n"
    first:read_line()
    local second = connect(port)
    child:expect "^starved"
    assert_echoes(first)
    first:write "release\n"
    assert_echoes(second)
    second:write "quit\n"
    for _, stream in ipairs { first, second } do
      local _ <close> = stream
      stream:read_line()
    end
    local code, output = child:finish()
    assert.equal(0, code, output)
    assert.equal(1, select(2, output:gsub("cannot accept[^\n]*too many open files", "")), output)
    assert.matches("paused%s+true", output)
  end)
end)

describe("with operations in flight, a script", function()
  local made

  setup(function()
    made = certificates.make()
  end)

  teardown(function()
    made:close()
  end)

  local IN_FLIGHT = [[
    local function leave(fn, ...) lull.spawn({ daemon = true }, fn, ...) end
    local flood = ("x"):rep(1 << 24)
    local function burden(stream)
      leave(stream.read_line, stream)
      leave(stream.write, stream, flood)
      leave(stream.write, stream, "next")
      leave(stream.shutdown, stream)
    end
    local function hold() lull.sleep(math.huge) end
    local secure = assert(net.listen(HOST, 0, { tls = { cert = CERT, key = KEY } }))
    leave(secure.serve, secure, function(stream) stream:write "" hold() end)
    burden(assert(net.connect(HOST, secure.port, { tls = { ca = CA } })))
    HELD = { assert(net.connect(HOST, secure.port)), pair() }
    burden(HELD[2])
    leave(HELD[3].write, HELD[3], flood)
    leave(HELD[3].close, HELD[3])
    local mute, udp = assert(net.listen(HOST, 0)), assert(net.udp(HOST, 0))
    leave(net.connect, HOST, mute.port, { tls = { ca = CA } })
    HELD[4] = assert(mute:accept())
    HELD[4]:read()
    leave(mute.accept, mute)
    leave(udp.receive, udp)
    for _ = 1, 8 do
      leave(net.resolve, "localhost")
      leave(net.connect, HOST, mute.port, { tls = { ca = CA } })
    end
    lull.sleep(0)
    print "ending"
  ]]

  local HOSTS = {
    lull = function(source)
      return command.script(source, "--slow", 0)
    end,
    ["lua5.4"] = function(source)
      return command.plain_script("lull.run({ slow = 0 }, function() " .. source .. " end)")
    end,
  }

  for ending, code in pairs {
    ["return"] = 0,
    ["os.exit(3)"] = 3,
    ["os.exit(4, true)"] = 4,
    ["lull.exit(5)"] = 5,
  } do
    for name, run in pairs(HOSTS) do
      it(("ends cleanly by %s under %s"):format(ending, name), function()
        local paths = ("local CA, CERT, KEY = %q, %q, %q "):format(
          made.ca,
          made.server.cert,
          made.server.key
        )
        local result = run(PRELUDE .. paths .. IN_FLIGHT .. ending)
        assert.same({ code = code, stdout = "ending\n", stderr = "" }, result)
      end)
    end
  end
end)
