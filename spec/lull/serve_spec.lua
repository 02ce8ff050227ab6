local calls = require "spec.support.calls"
local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"
local sockets = require "spec.support.sockets"

describe("the option of listener:serve", function()
  describe("on_error", function()
    local function run(on_error, ...)
      local source = [[
        local net = require "lull.net"
        local listener = assert(net.listen("127.0.0.1", 0))
        local server = lull.spawn(listener.serve, listener, function()
          error(setmetatable({ code = 7 }, { __tostring = function() return "broken" end }))
        end, { on_error = function(err, stream) %s end })
        local client <close> = assert(net.connect("127.0.0.1", listener.port))
        print(client:read_line())
        listener:close()
        server:cancel()]]
      return command.script(source:format(on_error), "--slow", 0, ...)
    end

    it("takes the error and the open stream in place of the report, in a strict run too", function()
      local result = run('stream:write("code ", err.code, "\\n")', "--strict")
      assert.same({ code = 0, stdout = "code 7\n", stderr = "" }, result)
    end)

    it("loses neither error when it raises", function()
      local result = run 'error "worse"'
      assert.equal(0, result.code)
      core.contains(result.stderr, "broken", "worse", "on_error")
    end)

    it("leaves the error to the report when it is cancelled", function()
      core.contains(run('stream:write "\\n" lull.sleep(math.huge)').stderr, "broken")
    end)
  end)

  describe("max_connections", function()
    it("pauses accepting at the limit, until a handler ends in any way", function()
      local listener, names = sockets.listen(), lull.queue()
      local server = lull.spawn(listener.serve, listener, function(stream)
        names:put(stream:read_line())
        assert(stream:read_line() == "leave")
      end, { max_connections = 2, on_error = core.nothing })
      local clients = {}
      for index = 1, 4 do
        clients[index] = sockets.connect(listener.port)
        clients[index]:write(index, "\n")
      end
      assert.equal(3, names:get() + names:get())
      assert.equal(0.05, lull.select(names, 0.05))
      clients[1]:write "leave\n"
      assert.equal("3", names:get())
      assert.equal(0.05, lull.select(names, 0.05))
      clients[2]:write "fail\n"
      assert.equal("4", names:get())
      listener:close()
      for _, client in ipairs(clients) do
        client:close()
      end
      assert.is_true(server:await())
    end)
  end)

  it("is refused when it is wrong", function()
    local listener <close> = sockets.listen()
    for _, limit in ipairs { 0, 1.5, 0 / 0, "2" } do
      calls.refuses(
        "'max_connections'",
        listener.serve,
        listener,
        print,
        { max_connections = limit }
      )
    end
    calls.refuses("option 'on_error'", listener.serve, listener, print, { on_error = 1 })
    calls.refuses("unknown option 'idle'", listener.serve, listener, print, { idle = 1 })
  end)
end)
