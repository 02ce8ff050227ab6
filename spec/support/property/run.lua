-- Runs the programs of some seeds, or the one in a file under a seed, until a property is violated.
-- Usage: lua5.4 run.lua LOG FIRST LAST [FILE] 2>LOG
--
-- It prints "seed N" before each, "violated PROPERTY: DETAIL" if one fails, and at the end "reached
-- COUNT SITUATION" for what the programs ran into.
local Model = require "spec.support.property.model"
local command = require "spec.support.command"
local generate = require "spec.support.property.generate"
local lfs = require "lfs"
local lull = require "lull"

local log, reached = assert(io.open(arg[1])), {}
io.stdout:setvbuf "line"

local observer = {}

function observer.printed()
  return log:read "a"
end

-- The scheduler may be unsound by now, so nothing more is run.
function observer.violated(property, detail)
  print(("violated %s: %s"):format(property, detail))
  os.exit(1)
end

function observer.reached(situation)
  reached[situation] = (reached[situation] or 0) + 1
end

-- See generate.lua.
local function make_globals(model, checked)
  local globals, items = setmetatable({ lull = checked }, { __index = _G }), 0
  function globals.item()
    items = items + 1
    return { number = items }
  end
  function globals.failure()
    return model:new_failure()
  end
  function globals.caught(ok, err)
    if not ok then model:catch(err) end
  end
  function globals.cleanup(fn)
    return model:cleanup(fn)
  end
  function globals.burst(count)
    local _ <close> = model:watch_wait { kind = "burst", hands_over = true }
    local event = lull.event()
    model.has_burst = true
    event:set()
    for _ = 1, count do
      event:wait()
    end
  end
  function globals.resume_all(thread)
    while coroutine.status(thread) == "suspended" do
      globals.caught(coroutine.resume(thread))
    end
  end
  return globals
end

-- Returns the program's objects, as weak keys.
local function run_program(seed, source)
  local model, checked = Model.new(observer), {}
  require "spec.support.property.queues"(model, checked)
  require "spec.support.property.locks"(model, checked)
  require "spec.support.property.select"(model, checked)
  local run = require "spec.support.property.scopes"(model, checked)
  run(seed, assert(load(source, "=program", "t", make_globals(model, checked))))
  model:check_end()
  return model.objects
end

local function check_collected(objects)
  collectgarbage()
  local _, kind = next(objects)
  if kind then observer.violated("nothing is left", kind .. " cannot be collected") end
end

local function count_descriptors()
  local count = 0
  for _ in lfs.dir "/dev/fd" do
    count = count + 1
  end
  return count
end

lull.run(lull.sleep, 0) -- opens the loop's own descriptors
local descriptors = count_descriptors()
for seed = tonumber(arg[2]), tonumber(arg[3]) do
  print("seed " .. seed)
  check_collected(run_program(seed, arg[4] and command.read_file(arg[4]) or generate(seed)))
  if count_descriptors() > descriptors then observer.violated("nothing is left", "a descriptor") end
end
for situation, count in pairs(reached) do
  print(("reached %d %s"):format(count, situation))
end
