-- Computing blocks the loop just as a blocking call does: a loop of additions never waits, so the
-- second job cannot start until the first is over. In threads, each with a Lua state of its own,
-- the same two jobs run at the same time, on two cores if there are two.
local lull = require "lull"

local function add_up(count)
  local total = 0
  for number = 1, count do
    total = total + number
  end
  return total
end

local function job(name, compute)
  return function()
    print(name .. " started")
    assert(compute(5000000) == 12500002500000)
    print(name .. " finished")
  end
end

local function add_up_in_thread(count)
  return lull.to_thread(add_up, count)
end

print "on the loop"
lull.gather(job("alpha", add_up), job("beta", add_up))

print "in threads"
lull.gather(job("alpha", add_up_in_thread), job("beta", add_up_in_thread))
