-- Two transfers take the same two locks in opposite orders. The cure is one order.
local lull = require "lull"
local is_cured = ... == "cured"

local locks = { lull.lock { name = "checking" }, lull.lock { name = "savings" } }

local function transfer(from, to)
  if is_cured and from > to then
    from, to = to, from
  end
  local _ <close> = locks[from]:acquire()
  lull.sleep(0)
  local _ <close> = locks[to]:acquire()
end

lull.gather(function()
  transfer(1, 2)
end, function()
  for _ = 1, 8 do
    lull.sleep(0)
  end
  transfer(2, 1)
end)
