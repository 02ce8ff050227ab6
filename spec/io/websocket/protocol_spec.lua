-- RFC 6455's rules, against a peer that writes raw frames, with lull on either side.
local lull = require "lull"
local websockets = require "spec.support.websockets"

local close_payload = websockets.close_payload
local MORE = { fin = false }

for _, role in ipairs { "server", "client" } do
  local function with_echo(test, options)
    return function()
      local socket, peer, _ <close> = websockets.pair(role, options)
      lull.spawn(websockets.echo, socket)
      test(peer, socket)
    end
  end

  local function expect(peer, name, payload)
    local found_name, found_payload = peer:read()
    assert.equal(name, found_name)
    assert.is_true(payload == found_payload, "the payload differs")
  end

  -- `make(peer)` gives bytes that must close the socket with `code`, and end the stream.
  local function fails(code, make, options)
    with_echo(function(peer, socket)
      assert(peer.stream:write(make(peer)))
      assert.equal(code, (peer:read_close()))
      assert.same({ nil, "EOF" }, { peer:read() })
      assert.equal(code, socket.close_code)
      assert.equal("EOF", select(3, socket:receive()))
    end, options)()
  end

  local function frame_fails(code, ...)
    local arguments = table.pack(...)
    fails(code, function(peer)
      return peer:frame(table.unpack(arguments, 1, arguments.n))
    end)
  end

  describe("a WebSocket " .. role .. "'s framing", function()
    it(
      "carries text and bytes of each form of length",
      with_echo(function(peer)
        for _, size in ipairs { 0, 1, 125, 126, 127, 4090, 4096, 65535, 65536, 70001 } do
          for name, unit in pairs { text = "abc", binary = "\xFE\0\xFF" } do
            local payload = unit:rep(size // 3 + 1):sub(1, size)
            peer:send(name, payload)
            expect(peer, name, payload)
          end
        end
      end)
    )

    it(
      "reads frames that come byte by byte, or many at once",
      with_echo(function(peer)
        local long = ("é"):rep(70)
        local bytes = peer:frame("text", long) .. peer:frame("ping", "abc") .. peer:frame "binary"
        for byte in bytes:gmatch "." do
          assert(peer.stream:write(byte))
          lull.sleep(0)
          lull.sleep(0)
        end
        expect(peer, "text", long)
        expect(peer, "pong", "abc")
        expect(peer, "binary", "")
        assert(peer.stream:write(peer:frame("text", long):rep(200)))
        for _ = 1, 200 do
          expect(peer, "text", long)
        end
      end)
    )

    it("refuses the wrong masking, even before the payload has come", function()
      frame_fails(1002, "text", "a", { masks = role == "client" })
      frame_fails(1002, "ping", "", { masks = role == "client" })
      frame_fails(1002, "text", "", { masks = role == "client", length = 5 })
    end)

    it("refuses reserved bits and opcodes", function()
      for rsv = 1, 7 do
        frame_fails(1002, rsv % 2 == 0 and "ping" or "text", "a", { rsv = rsv })
      end
      for _, opcode in ipairs { 3, 4, 5, 6, 7, 11, 12, 13, 14, 15 } do
        frame_fails(1002, opcode, ("a"):rep(opcode % 2))
      end
    end)

    it("refuses a length with its top bit set, or not in its shortest form", function()
      frame_fails(1002, "binary", "a", { length = -1 })
      fails(1002, function(peer)
        return (peer.masks and "\x82\xFE\0\1\0\0\0\0" or "\x82\x7E\0\1") .. "a"
      end)
    end)

    it(
      "lets the messages before a fault be answered, and nothing after it",
      with_echo(function(peer)
        assert(peer.stream:write(peer:frame("text", "a"), peer:frame(3), peer:frame "ping"))
        expect(peer, "text", "a")
        assert.equal(1002, (peer:read_close()))
        assert.same({ nil, "EOF" }, { peer:read() })
      end)
    )

    it(
      "takes a message of max_message bytes",
      with_echo(function(peer)
        for _ = 1, 2 do
          peer:send("text", "12345", MORE)
          peer:send("ping", ("p"):rep(20))
          peer:send("more", "67890")
          expect(peer, "pong", ("p"):rep(20))
          expect(peer, "text", "1234567890")
        end
      end, { max_message = 10 })
    )

    it("refuses a longer one by its header, in one frame or in several", function()
      frame_fails(1009, "binary", "", { length = 16 * 1024 * 1024 + 1 })
      frame_fails(1009, "text", "a", { length = math.maxinteger })
      fails(1009, function(peer)
        return peer:frame("text", "12345", MORE) .. peer:frame("more", "678901")
      end, { max_message = 10 })
    end)

    it("gets its close frame to a peer that is still sending", function()
      fails(1009, function(peer)
        return peer:frame("binary", ("x"):rep(1000):rep(8000))
      end, { max_message = 10 })
    end)
  end)

  describe("a WebSocket " .. role .. "'s fragments and control frames", function()
    it(
      "joins fragments, empty ones too, with control frames between",
      with_echo(function(peer)
        peer:send("binary", "", MORE)
        peer:send("more", "ab", MORE)
        peer:send("ping", "between")
        expect(peer, "pong", "between")
        peer:send("pong", "unasked")
        peer:send("more", "cd", MORE)
        peer:send "more"
        expect(peer, "binary", "abcd")
      end)
    )

    it("refuses a fragment without a start, and a start inside a message", function()
      frame_fails(1002, "more", "a")
      frame_fails(1002, "more", "", MORE)
      for _, name in ipairs { "text", "binary" } do
        fails(1002, function(peer)
          return peer:frame("text", "a", MORE) .. peer:frame(name, "b")
        end)
      end
    end)

    it("answers each ping with its payload, while no task receives", function()
      local _, peer, _ <close> = websockets.pair(role)
      peer:send("text", "unread")
      local payloads = { "", "\0\xFF", ("x"):rep(125) }
      for index = 4, 100 do
        payloads[index] = tostring(index):rep(40)
      end
      local burst = {}
      for index, payload in ipairs(payloads) do
        burst[index] = peer:frame("ping", payload)
      end
      assert(peer.stream:write(table.concat(burst)))
      for _, payload in ipairs(payloads) do
        expect(peer, "pong", payload)
      end
    end)

    it("refuses a control frame that is long or fragmented", function()
      for _, name in ipairs { "ping", "pong", "close" } do
        frame_fails(1002, name, close_payload(1000, ("x"):rep(124)))
        frame_fails(1002, name, "", MORE)
      end
    end)
  end)

  describe("a WebSocket " .. role .. "'s UTF-8", function()
    it(
      "takes the edges of Unicode, split anywhere",
      with_echo(function(peer)
        local text =
          "\0\127\u{80}\u{7FF}\u{800}\u{D7FF}\u{E000}\u{FFFF}\u{10000}\u{10FFFF}plain text"
        for cut = 0, #text do
          peer:send("text", text:sub(1, cut), MORE)
          peer:send("more", text:sub(cut + 1))
          expect(peer, "text", text)
        end
      end)
    )

    it("fails at the first impossible byte, before the message or its frame ends", function()
      local starts = "\x80 \xC0 \xC1 \xC2a \xE0\x9F \xED\xA0 \xE2\x82a \xF0\x8F \xF4\x90 \xF5 \xFF"
      for start in starts:gmatch "[^ ]+" do
        frame_fails(1007, "text", "plain text" .. start, MORE)
        frame_fails(1007, "text", start, { length = 100 })
      end
      fails(1007, function(peer)
        return peer:frame("text", "\xF4", MORE) .. peer:frame("more", "\x90", MORE)
      end)
    end)

    it("refuses text that ends inside a character, and a bad close reason", function()
      frame_fails(1007, "text", "\xF0\x9F\x98")
      frame_fails(1007, "close", close_payload(1000, "\xC3"))
    end)
  end)

  describe("a WebSocket " .. role .. "'s closing", function()
    it("echoes each valid code, and tells the code and reason", function()
      for _, code in ipairs { 1000, 1001, 1002, 1003, 1007, 1011, 1014, 3000, 4999 } do
        with_echo(function(peer, socket)
          local reason = ("я"):rep(61) .. "\0"
          assert.is_nil(socket.close_code)
          peer:send("close", close_payload(code, reason))
          assert.same({ code, reason }, { peer:read_close() })
          local data, message, error_code = socket:receive()
          assert.same({ nil, "EOF" }, { data, error_code })
          assert.matches("the WebSocket is closed %(" .. code, message)
          assert.same({ code, reason }, { socket.close_code, socket.close_reason })
          assert.equal("EPIPE", select(3, socket:send "late"))
        end)()
      end
    end)

    it("refuses every other code, and half of one", function()
      for _, code in ipairs { 0, 999, 1004, 1005, 1006, 1015, 1016, 2999, 5000, 65535 } do
        frame_fails(1002, "close", close_payload(code))
      end
      frame_fails(1002, "close", "\3")
    end)

    it(
      "answers a close without a code alike, and calls it 1005",
      with_echo(function(peer, socket)
        peer:send "close"
        assert.is_nil(peer:read_close())
        assert.same({ 1005, "" }, { socket.close_code, socket.close_reason })
      end)
    )

    it(
      "answers the messages before a close, and ignores what follows",
      with_echo(function(peer)
        local frames = { peer:frame("text", "a"), peer:frame("text", "unfinished", MORE) }
        assert(peer.stream:write(table.concat(frames), peer:frame "close", peer:frame "ping"))
        expect(peer, "text", "a")
        assert.is_nil(peer:read_close())
        peer.stream:shutdown()
        assert.same({ nil, "EOF" }, { peer:read() })
      end)
    )

    it("answers a close though nobody receives, and keeps the messages #virtual", function()
      local socket, peer, _ <close> = websockets.pair(role)
      local began = lull.now()
      assert(peer.stream:write(peer:frame("text", "a"), peer:frame("close", close_payload(1000))))
      assert.equal(1000, (peer:read_close()))
      assert.same({ nil, "EOF" }, { peer:read() })
      assert.near(role == "server" and 1 or 2, lull.now() - began, 1e-6)
      assert.same({ "a", "text" }, { socket:receive() })
      assert.equal("EOF", select(3, socket:receive()))
    end)

    it("waits in close for the peer's answer, past its messages", function()
      local socket, peer, _ <close> = websockets.pair(role)
      local receiving = lull.spawn(function()
        return select(3, socket:receive()), socket.close_code
      end)
      local closing = lull.spawn(socket.close, socket, 4000, "bye")
      assert.same({ 4000, "bye" }, { peer:read_close() })
      assert.equal("EBADF", select(3, socket:send "late"))
      peer:send("binary", ("x"):rep(3e6))
      assert.is_false(closing:done())
      peer:send("close", close_payload(4001))
      peer.stream:shutdown()
      assert.is_true(closing:await())
      assert.same({ "EOF", 4001 }, { receiving:await() })
      assert.same({ nil, "EOF" }, { peer:read() })
      assert.is_true(socket:close())
    end)

    it("gives up on that answer after 5 seconds #virtual", function()
      local socket, _, _ <close> = websockets.pair(role)
      local began = lull.now()
      assert.equal("ETIMEDOUT", select(3, socket:close()))
      assert.near(5, lull.now() - began, 1e-6)
      assert.equal(1006, socket.close_code)
    end)

    it("calls a stream that just ends 1006, and gives no half message", function()
      local socket, peer, _ <close> = websockets.pair(role)
      assert(peer.stream:write(peer:frame("text", "whole"), peer:frame("text", "half", MORE)))
      peer.stream:close()
      assert.equal("whole", (socket:receive()))
      assert.equal("EOF", select(3, socket:receive()))
      assert.equal(1006, socket.close_code)
    end)
  end)
end

it("a WebSocket client masks each frame anew", function()
  local socket, peer, _ <close> = websockets.pair "client"
  local seen, count = {}, 0
  for _ = 1, 40 do
    assert(socket:send "a")
    local _, _, mask = peer:read()
    if not seen[mask] then count = count + 1 end
    seen[mask] = true
  end
  assert.is_true(count >= 39)
end)
