local command = require "spec.support.command"
local host = require "spec.support.host"

setup(host.build)
teardown(host.remove)

describe("two states on one thread", function()
  it("can be closed in the order they began, with interrupts still to come", function()
    local result = command.run { host.compile("spec/core/host/two_states.c", "two_states") }
    assert.same({ 0, "first\nsecond\t1\n" }, { result.code, result.stdout }, result.stderr)
  end)
end)
