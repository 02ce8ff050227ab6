-- A queue is closed when the longest of three producers ends, as if that were the last. The cure
-- is to await them all.
local lull = require "lull"
local is_cured = ... == "cured"

local results, producers = lull.queue(), {}

for index, steps in ipairs { 3, 10, 40 } do
  producers[index] = lull.spawn({ name = "producer " .. index }, function()
    for _ = 1, steps do
      lull.sleep(0)
    end
    pcall(results.put, results, index)
  end)
end

for index = is_cured and 1 or 3, 3 do
  producers[index]:await()
end
results:close()
local count = 0
for _ in results:items() do
  count = count + 1
end
assert(count == 3, "a result was dropped")
