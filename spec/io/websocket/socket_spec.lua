-- A WebSocket among tasks: sharing, cancellation, slow peers and pings.
local command = require "spec.support.command"
local lull = require "lull"
local sockets = require "spec.support.sockets"
local websocket = require "lull.websocket"
local websockets = require "spec.support.websockets"

local FLOOD = sockets.FLOOD

local function cancel(task)
  task:cancel()
  assert.equal("cancelled", lull.kind(select(2, pcall(task.await, task))))
end

describe("a WebSocket", function()
  it("never mixes the messages of several tasks, and keeps each task's in order", function()
    local socket, peer, _ <close> = websockets.pair "server"
    for _, letter in ipairs { "a", "b", "c" } do
      lull.spawn(function()
        for round = 1, 4 do
          assert(socket:send(round .. letter:rep(2e6)))
        end
      end)
    end
    local rounds = { a = 0, b = 0, c = 0 }
    for _ = 1, 12 do
      local _, payload = peer:read()
      local letter = payload:sub(-1)
      rounds[letter] = rounds[letter] + 1
      assert.is_true(payload == rounds[letter] .. letter:rep(2e6))
    end
  end)

  it("gives each message to one of several receivers", function()
    local socket, peer, _ <close> = websockets.pair "server"
    local first, second =
      sockets.begin(socket.receive, socket), sockets.begin(socket.receive, socket)
    peer:send("text", "a")
    assert.equal("a", (first:await()))
    peer:send("text", "b")
    assert.equal("b", (second:await()))
  end)

  it("loses nothing to a receive that is cancelled, at any moment", function()
    local socket, peer, _ <close> = websockets.pair "server"
    for turns = 0, 4 do
      local bytes, got = peer:frame("text", "message " .. turns), nil
      assert(peer.stream:write(bytes:sub(1, 9)))
      local task = sockets.begin(function()
        got = socket:receive()
      end)
      if turns > 0 then assert(peer.stream:write(bytes:sub(10))) end
      for _ = 2, turns do
        lull.sleep(0)
      end
      task:cancel()
      lull.gather_settled(task)
      if turns == 0 then assert(peer.stream:write(bytes:sub(10))) end
      assert.equal("message " .. turns, got or socket:receive())
    end
  end)

  for _, role in ipairs { "server", "client" } do
    it("sends a cancelled message whole or not at all, as a " .. role, function()
      local socket, peer, _ <close> = websockets.pair(role)
      local begun = sockets.begin(socket.send, socket, FLOOD)
      local waiting = sockets.begin(socket.send, socket, "never")
      local last = sockets.begin(socket.send, socket, "last")
      cancel(begun)
      cancel(waiting)
      assert.equal(#FLOOD, #select(2, peer:read()))
      assert.equal("last", (select(2, peer:read())))
      assert.is_true(last:await())
    end)
  end

  it("keeps only the latest pongs for a peer that does not read", function()
    local socket, peer, _ <close> = websockets.pair "server"
    sockets.begin(socket.send, socket, FLOOD)
    assert(peer.stream:write(peer:frame("ping", ("p"):rep(100)):rep(5000)))
    peer:send("ping", "latest")
    peer:send("text", "done")
    assert.equal("done", (socket:receive()))
    assert.equal("text", (peer:read()))
    local pongs = 0
    repeat
      local _, payload = peer:read()
      pongs = pongs + 1
    until payload == "latest"
    assert.is_true(pongs < 50)
  end)

  it("stops reading while messages pile up, and excuses the peer's pong #virtual", function()
    local socket, peer, _ <close> = websockets.pair "server"
    local count = 3000
    local writing = lull.spawn(function()
      assert(peer.stream:write(peer:frame("binary", ("x"):rep(10000)):rep(count)))
    end)
    lull.sleep(100)
    assert.is_false(writing:done())
    for _ = 1, count do
      assert(#socket:receive() == 10000)
    end
    writing:await()
  end)

  it("pings every 20 seconds, and drops a peer that misses one #virtual", function()
    local socket, peer, _ <close> = websockets.pair "server"
    for round = 1, 3 do
      local name, payload = peer:read()
      assert.same({ "ping", 20 * round }, { name, lull.now() })
      if round < 3 then peer:send("pong", payload) end
    end
    peer:send("text", "no substitute")
    assert.equal("no substitute", (socket:receive()))
    local _, message, code = socket:receive()
    assert.same({ "EOF", 1006, 80 }, { code, socket.close_code, lull.now() })
    assert.matches("did not answer a ping", message)
  end)

  it("drops a peer that never reads, and fails those who send to it #virtual", function()
    local socket, _, _ <close> = websockets.pair("server", { ping = 5 })
    local first, second =
      lull.spawn(socket.send, socket, FLOOD), lull.spawn(socket.send, socket, "a")
    assert.equal("EPIPE", select(3, first:await()))
    assert.equal("EPIPE", select(3, second:await()))
    assert.equal(1006, socket.close_code)
    assert.is_true(lull.now() <= 15)
  end)

  it("keeps a peer that is slow in the middle of a long frame #virtual", function()
    local socket, peer, _ <close> = websockets.pair("server", { ping = 1 })
    for piece in peer:frame("text", "slowly, slowly, slowly, slowly"):gmatch "..?.?.?.?.?.?" do
      assert(peer.stream:write(piece))
      lull.sleep(0.9)
    end
    assert.equal("slowly, slowly, slowly, slowly", (socket:receive()))
  end)

  it("sends no ping if `ping` is 0 #virtual", function()
    local socket, peer, _ <close> = websockets.pair("server", { ping = 0 })
    lull.sleep(1000)
    assert(socket:send "first")
    assert.equal("text", (peer:read()))
  end)

  it("is ended at once by a close that is cancelled", function()
    local socket, peer, _ <close> = websockets.pair "server"
    cancel(sockets.begin(socket.close, socket))
    assert.equal(1000, (peer:read_close()))
    assert.same({ nil, "EOF" }, { peer:read() })
  end)

  it("says 1001 when it is collected", function()
    local closed = lull.queue()
    local server <close> = websockets.serve(function(socket)
      socket:receive()
      closed:put(socket.close_code)
    end)
    lull
      .spawn(function()
        assert(websocket.connect(server.url))
      end)
      :await()
    collectgarbage()
    assert.equal(1001, closed:get())
  end)

  it("refuses misuse", function()
    local socket, _, _ <close> = websockets.pair "client"
    local cases = {
      ["not UTF%-8; use send_binary"] = { socket.send, socket, "\xFF" },
      ["string expected, got table"] = { socket.send_binary, socket, {} },
      ["call it with a colon"] = { socket.receive },
      ["expected, got 1005"] = { socket.close, socket, 1005 },
      ["longer than 123 bytes"] = { socket.close, socket, 1000, ("x"):rep(124) },
      ["reason is not UTF%-8"] = { socket.close, socket, 1000, "\xFF" },
    }
    for pattern, call in pairs(cases) do
      assert.matches(pattern, select(2, pcall(table.unpack(call))))
    end
    assert.matches("^lull.WebSocket", tostring(socket))
  end)

  it("goes on from one run to the next, and closes outside any", function()
    local server <close> = websockets.serve(websockets.echo)
    local folder <close> = command.folder()
    command.write_file(
      folder / "script.lua",
      [[
      local lull = require "lull"
      local socket = assert(lull.run(require("lull.websocket").connect, ...))
      lull.run(socket.send, socket, "again")
      print(lull.run(socket.receive, socket))
      print(socket:close())
    ]]
    )
    local result = require("lull.process").run { "lua5.4", folder / "script.lua", server.url }
    assert.equal("again\ttext\ntrue\n", result.stdout .. result.stderr)
  end)
end)
