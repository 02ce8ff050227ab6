-- Random programs, cancelled and failed at random points, against what lull promises of every
-- program. See spec/support/property/.
local search = require "spec.support.property.search"

-- Seeds for each process.
local BATCH = 500

local function count_seeds()
  local count = os.getenv "LULL_LONG_TESTS" == "1" and 100000 or 3000
  if os.getenv "LULL_EAGER_GC" then return count // 30 end
  return os.getenv "LULL_SANITIZE" and count // 6 or count
end

-- What the programs must run into, or the properties would hold for want of a trial.
local SITUATIONS = {
  "success",
  "deadlock",
  "error printed",
  "error out of an expired timeout",
  "several failures in a group",
  "get served and then cancelled",
  "put served and then cancelled",
  "select served and then cancelled",
  "select chose a lull.Queue",
  "select chose a table",
  "select chose a lull.Event",
  "select chose a lull.Task",
  "select chose a number",
  "acquire served and then cancelled",
}

local function try_seeds(first, last, reached)
  local report = search.seeds(first, last, reached)
  if report then error(report, 0) end
end

describe("a random program", function()
  local replayed = math.tointeger(os.getenv "LULL_PROPERTY_SEED" or "")
  if replayed then
    return it("keeps every property under seed " .. replayed, function()
      try_seeds(replayed, replayed, {})
    end)
  end

  it("keeps every property", function()
    local count, reached = count_seeds(), {}
    for first = 1, count, BATCH do
      try_seeds(first, math.min(first + BATCH - 1, count), reached)
    end
    for _, situation in ipairs(count >= 3000 and SITUATIONS or { "success", "error printed" }) do
      assert(reached[situation], "no program reached: " .. situation)
    end
  end)
end)
