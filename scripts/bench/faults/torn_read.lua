-- An audit adds up two balances while the twentieth of some transfers is half done. The cure is
-- to move the money in one step.
local lull = require "lull"
local is_cured = ... == "cured"

local left, right = 100, 0

lull.gather(function()
  for round = 1, 30 do
    left = left - 1
    if round == 20 and not is_cured then lull.sleep(0) end
    right = right + 1
    lull.sleep(0)
  end
end, function()
  lull.sleep(0)
  assert(left + right == 100, "the audit saw half a transfer")
end)
