local host = require "spec.support.host"

local run = host.run

setup(host.build)
teardown(host.remove)

describe("a host's allocator that fails", function()
  local programs = {
    ["tasks and scopes"] = [[
      local task = lull.spawn({ name = "named" }, function() lull.sleep(1) return 1, 2 end)
      lull.try(lull.timeout, 1, lull.group, function(group)
        local _ <close> = lull.defer(function() lull.sleep(1) end)
        group:spawn(lull.run, lull.sleep, 5)
        lull.sleep(5)
      end)
      lull.try(lull.group, function(group) group:spawn(error, "expected") end)
      task:await()]],
    ["combinators"] = [[
      local function nap() lull.sleep(1) return {} end
      lull.gather(nap, lull.spawn(nap))
      lull.race(nap, nap)
      lull.gather_settled(nap, error)
      local completions <close> = lull.as_completed(nap, nap)
      completions()
      lull.map({ 1, 2, 3 }, nap, { limit = 2 })]],
    ["queues, locks and coroutines"] = [[
      local queue = lull.queue { maxsize = 1, order = "priority" }
      local lock, future = lull.lock(), lull.future()
      local numbers <close> = lull.generator(function()
        for number = 1, 9 do coroutine.wrap(lull.sleep)(1) coroutine.yield(number) end
      end)
      lull.group(function(group)
        group:spawn(function() future:resolve(lull.select(lull.queue(), queue)) end)
        group:spawn(lull.each, queue, function() local _ <close> = lock:acquire() lull.sleep(3) end)
        for _ = 1, 4 do queue:put(numbers()) end
        queue:close()
        future:await()
      end)]],
    ["a call into the host"] = "host.race() lull.try(lull.timeout, 1e-9, host.race)",
  }
  for name, program in pairs(programs) do
    it("at any point in " .. name .. " raises an error, and leaves lull sound", function()
      -- Lua asks a second time after a collection, so one refusal alone would go unnoticed.
      local printed = run(([[local function main() %s end
        local options = { virtual_time = true, slow = 0 }
        for _, refusals in ipairs { 2, 8, math.maxinteger } do
          for granted = 0, math.maxinteger do
            host.refuse_memory(granted, refusals)
            local ok, err = pcall(lull.run, options, main)
            if host.refuse_memory(0, 0) == refusals then
              assert(ok, err)
              assert(granted > 0, "no allocation was refused")
              break
            end
            assert(ok or err == "not enough memory", err)
            assert(lull.run(function() return lull.stats().tasks + lull.stats().timers end) == 1)
          end
        end]]):format(program))
      assert.equal("closed", printed)
    end)
  end
end)
