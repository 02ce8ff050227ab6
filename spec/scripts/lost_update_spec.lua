local command = require "spec.support.command"

describe("lost_update.lua", function()
  local path = "scripts/examples/lost_update.lua"

  it("passes in the default order", function()
    local result = command.run { command.lull, path }
    assert.same({ code = 0, stdout = "the balance is 175\n", stderr = "" }, result)
  end)

  it("fails under --explore 100, with a command that replays the failure every time", function()
    local search = command.run { command.lull, "--explore", "100", path }
    assert.equal(1, search.code)
    local loss = assert(search.stderr:match "an update was lost: the balance is %d+")
    local replay = assert(search.stderr:match "%S*lull %-[^\n]*%-seed %d+[^\n]*")
    for _ = 1, 5 do
      local result = command.shell(replay)
      assert.equal(1, result.code)
      assert.matches(loss, result.stderr, 1, true)
    end
  end)
end)
