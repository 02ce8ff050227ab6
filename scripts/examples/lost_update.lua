-- A race that ordinary testing misses. In the default order this script passes every time:
--
--   lull scripts/examples/lost_update.lua
--
-- Other orders are just as legal, and in some of them money vanishes. This finds one, and prints
-- the command that replays it:
--
--   lull --explore 100 scripts/examples/lost_update.lua
--
-- The cure is to hold a `lull.lock()` from the read to the write.
local lull = require "lull"

local balance = 100

local function deposit(amount)
  local before = balance
  lull.sleep(0) -- any wait, such as a write to a log, lets another task in
  balance = before + amount
end

local function pay_salary()
  deposit(50)
end

local function pay_refund()
  lull.sleep(0) -- looks up the order first, and so happens to come second
  deposit(25)
end

lull.gather(pay_salary, pay_refund)
assert(balance == 175, ("an update was lost: the balance is %d, not 175"):format(balance))
print("the balance is " .. balance)
