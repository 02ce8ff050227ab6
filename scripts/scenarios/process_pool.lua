-- A thread for a one-off blocking call, a process pool for lasting CPU work. Its workers start once
-- and serve job after job; one that crashes fails its own job alone, and one can always be killed.
-- The same jobs run on one worker, then on one for each core, beside a heartbeat.
local lull = require "lull"

local function count_primes(limit)
  local count = 0
  for candidate = 2, limit do
    local divisor = 2
    while divisor * divisor <= candidate and candidate % divisor ~= 0 do
      divisor = divisor + 1
    end
    if divisor * divisor > candidate then count = count + 1 end
  end
  return count
end

local limits, ticks = { 400000, 350000, 300000, 250000 }, 0

lull.spawn({ name = "heartbeat", daemon = true }, function()
  for _ in lull.every(0.05) do
    ticks = ticks + 1
  end
end)

local function count_all(size)
  local pool <close> = lull.process_pool { size = size }
  local start = lull.now()
  local counts = lull.map(limits, function(limit)
    return pool:run(count_primes, limit)
  end)
  return lull.now() - start, counts
end

local alone = count_all(1)
local together, counts = count_all(lull.cores)

for index, limit in ipairs(limits) do
  print(("primes up to %d: %d"):format(limit, counts[index]))
end
print(("one worker: %.2f s"):format(alone))
print(("a pool of %d: %.2f s"):format(lull.cores, together))
print(("speed-up: %.1f"):format(alone / together))
print(("ticks seen: %d"):format(ticks))
