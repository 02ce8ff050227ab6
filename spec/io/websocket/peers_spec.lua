-- lull against other implementations: Debian's python3-websockets and node-ws.
local certificates = require "spec.support.certificates"
local process = require "lull.process"
local sockets = require "spec.support.sockets"
local websocket = require "lull.websocket"
local websockets = require "spec.support.websockets"

local HERE = "spec/io/websocket/"

-- Another Python or Node may come first on PATH, which would not look among Debian's packages.
local function python(script)
  return { "/usr/bin/python3", HERE .. script }
end

local function node(script)
  return { "env", "NODE_PATH=/usr/share/nodejs", "node", HERE .. script }
end

local function with(words, ...)
  return table.move({ ... }, 1, select("#", ...), #words + 1, words)
end

for _, scheme in ipairs { "ws", "wss" } do
  describe("over " .. scheme .. "://,", function()
    local made = {}
    if scheme == "wss" then
      setup(function()
        made = certificates.make()
      end)
      teardown(function()
        made:close()
      end)
    end

    for name, words in pairs { Python = python "python_client.py", Node = node "node_client.js" } do
      it("a client in " .. name .. " works against lull", function()
        local listener = sockets.listen { tls = made.server }
        local server <close> =
          websockets.serve(websockets.echo, { protocols = { "echo" } }, listener)
        local url = ("%s://127.0.0.1:%d/"):format(scheme, server.port)
        local result = assert(process.run(with(words, url, made.ca)))
        assert.equal("echo 4000 bye\n", result.stdout .. result.stderr)
      end)
    end

    it("lull's client works against a server in Node", function()
      local pair = made.server or {}
      local words = with(node "node_server.js", pair.cert, pair.key)
      local server <close> = assert(process.spawn(words, { stdout = "pipe" }))
      local url = ("%s://127.0.0.1:%d"):format(scheme, assert(server.stdout:read_line()))
      local options = { tls = made.ca and { ca = made.ca }, protocols = { "echo" } }
      local socket <close> = assert(websocket.connect(url, options))
      assert.equal("echo", socket.protocol)

      assert(socket:send "привет 😀")
      assert.same({ "привет 😀", "text" }, { socket:receive() })
      local bytes = ("\xFE\0"):rep(1e6)
      assert(socket:send_binary(bytes))
      local data, kind = socket:receive()
      assert.is_true(data == bytes and kind == "binary")

      assert.is_true(socket:close(4000, "bye"))
      assert.same({ 4000, "bye" }, { socket.close_code, socket.close_reason })
      assert.equal("4000 bye", server.stdout:read_line())
    end)
  end)
end
