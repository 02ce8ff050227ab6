-- How much faster two CPU-bound jobs run side by side than one after the other, in threads and in
-- processes; and what a round trip to a worker costs. Each figure is the best of several rounds.
-- Usage: lull scripts/bench/parallel.lua [ROUNDS]
local lull = require "lull"

local rounds = math.tointeger(arg[1] or 5)
if not rounds or rounds < 1 then error("ROUNDS must be a positive integer", 0) end

local function compute()
  local total = 0
  for number = 1, 30000000 do
    total = total + number % 7
  end
  return total
end

local function echo(value)
  return value
end

local function seconds_of(fn)
  local start = lull.now()
  fn()
  return lull.now() - start
end

local function measure(name, run)
  local trips = 5000
  local function job()
    run(compute)
  end
  local function in_turn()
    job()
    job()
  end
  local function side_by_side()
    lull.gather(job, job)
  end
  local function travel()
    for trip = 1, trips do
      assert(run(echo, trip) == trip)
    end
  end
  local serial, parallel, trip = math.huge, math.huge, math.huge
  for _ = 1, rounds do
    serial = math.min(serial, seconds_of(in_turn))
    parallel = math.min(parallel, seconds_of(side_by_side))
    trip = math.min(trip, seconds_of(travel) / trips)
  end
  local row = "%-9s  in turn %.3f s  side by side %.3f s  speed-up %.2f  round trip %.1f us"
  print(row:format(name, serial, parallel, serial / parallel, trip * 1e6))
end

print("cores: " .. lull.cores)
measure("threads", lull.to_thread)
measure("processes", lull.to_process)
