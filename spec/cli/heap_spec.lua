local command = require "spec.support.command"
local skip = require "spec.support.skip"

describe("the command's allocator", function()
  local it_alone = skip.under("sanitizer collector", "it needs a large heap of lull's own")

  it_alone("keeps the blocks in use, and gives a large heap back once it is garbage", function()
    local result = command.script [[
      local function resident()
        local status <close> = assert(io.open "/proc/self/status")
        return tonumber(status:read("a"):match "VmRSS:%s*(%d+)")
      end
      local function build(count)
        local list
        for number = 1, count do list = { next = list, number = number } end
        return list
      end
      local before, kept = resident(), build(100000)
      for _ = 1, 3 do
        local garbage = build(300000)
        garbage = nil
        collectgarbage()
      end
      for number = 100000, 1, -1 do
        assert(kept.number == number)
        kept = kept.next
      end
      kept = build(600000)
      local peak = resident()
      kept = nil
      collectgarbage()
      print((resident() - before) / (peak - before))]]
    assert.equal(0, result.code, result.stderr)
    assert.is_true(tonumber(result.stdout) < 0.4, result.stdout)
  end)
end)
