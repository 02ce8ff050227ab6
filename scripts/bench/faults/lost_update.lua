-- Two tasks read a counter, wait, and write it back. The cure is a lock.
local lull = require "lull"
local is_cured = ... == "cured"

local lock, count = lull.lock(), 0

local function add(preparation)
  for _ = 1, preparation do
    lull.sleep(0)
  end
  local _ <close> = is_cured and lock:acquire() or nil
  local before = count
  lull.sleep(0)
  count = before + 1
end

lull.each({ 0, 5, 12 }, add)
assert(count == 3, "an update was lost")
