-- Logs each test's outcome for scripts/test.sh, which can then count them whatever the output
-- handler, and name the test in which a crash happened.
local busted = require "busted"
local skip = require "spec.support.skip"

local path = assert(os.getenv "LULL_TALLY", "LULL_TALLY names no file")
local open = io.open

-- The file is closed each time, so that children of the specs do not inherit it.
local function log(line)
  local file <close> = assert(open(path, "a"))
  assert(file:write(line, "\n"))
end

-- One line with the name of a test or a block, and where it is.
local function describe(element)
  local trace = element.trace or {}
  local place = trace.currentline and (" (%s:%d)"):format(trace.short_src, trace.currentline) or ""
  return (((element.name or element.descriptor or "busted") .. place):gsub("\n", " "))
end

local function on(channel, handler)
  busted.subscribe(channel, function(...)
    handler(...)
    return nil, true
  end)
end

on({ "test", "start" }, function(test)
  log(("began last: %s"):format(test.name):gsub("\n", " "))
end)

on({ "test", "end" }, function(test, _, status)
  if status == "success" then return log "passed" end
  if status ~= "pending" then return log("failed " .. describe(test)) end
  log(skip.was_asked(tostring(test.name)) and "skipped" or "unasked " .. describe(test))
end)

for _, kind in ipairs { "error", "failure" } do
  on({ kind }, function(element)
    if element.descriptor ~= "it" then log("failed " .. describe(element)) end
  end)
end

on({ "exit" }, function()
  log "finished"
end)
