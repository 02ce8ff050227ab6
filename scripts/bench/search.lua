-- How well exploring finds faults, and shrinks them.
--
--   lull scripts/bench/search.lua [SEEDS [NAME...]]
--
-- Each program in faults/ has one planted fault, and is its own corrected twin when it is given the
-- argument "cured". A program meets the target if its plain run passes, its fault is found within
-- 1,000 seeds and shrunk to at most five choices that replay it, and its twin passes SEEDS seeds
-- (default 1,000). Exits with 1 if any misses it.
local fs = require "lull.fs"
local lull = require "lull"
local process = require "lull.process"

local MOST_SEEDS, MOST_CHOICES = 1000, 5

local folder = arg[0]:gsub("search%.lua$", "faults/")
local twin_seeds = arg[1] or "1000"
local names = { table.unpack(arg, 2) }
if #names == 0 then
  for index, file in ipairs(assert(fs.list(folder))) do
    names[index] = file:gsub("%.lua$", "")
  end
end

---@param name string
---@return boolean is_met
local function measure(name)
  local path = folder .. name .. ".lua"
  local clock = assert(fs.read(path)):find "lull.sim" and "--simulate" or "--virtual-time"
  local function run(...)
    return assert(process.run { arg[-1], clock, ... })
  end
  local start = lull.now()
  local found = run("--explore", tostring(MOST_SEEDS), path).stderr
  local seconds = lull.now() - start
  local seed, count = found:match "seed (%d+) of", tonumber(found:match "it takes (%d+) depart")
  local choices = found:match "just that:.*%-%-choices (%S+)"
  local replays = choices ~= nil and run("--seed", seed, "--choices", choices, path).code == 1
  local twin_passes = run("--explore", twin_seeds, path, "cured").code == 0
  local is_met = run(path).code == 0 and replays and twin_passes and (count or 0) > 0
  is_met = is_met and count <= MOST_CHOICES
  local twin, verdict = twin_passes and "passes" or "FAILS", is_met and "met" or "MISSED"
  local row = "%-18s %5s %8s %8.2f  %-6s  %s"
  print(row:format(name, seed or "-", count or "-", seconds, twin, verdict))
  return is_met
end

print(
  ("%-18s %5s %8s %8s  %-6s  %s"):format("fault", "seed", "choices", "seconds", "twin", "target")
)
local all_met = true
for _, name in ipairs(names) do
  all_met = measure(name) and all_met
end
lull.exit(all_met and 0 or 1)
