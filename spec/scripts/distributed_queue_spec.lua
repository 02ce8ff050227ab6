local command = require "spec.support.command"
local servers = require "spec.support.redis"

describe("the example distributed_queue.lua", function()
  it("has each item consumed once, and all its processes end", function()
    local server <close> = servers.start()
    local run = command.quote(command.lull) .. " scripts/examples/distributed_queue.lua "
    local result = command.shell(
      ("export REDIS_URL=redis://127.0.0.1:%d; "):format(server.port)
        .. ("%s consume & %s consume & %s produce 20 && wait"):format(run, run, run)
    )
    assert.equal(0, result.code, result.stderr)
    for number = 1, 20 do
      assert.equal(1, select(2, result.stdout:gsub("consumed " .. number .. "\n", "")))
    end
    assert.matches("all 20 items are finished", result.stdout)
  end)
end)
