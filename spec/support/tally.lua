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
  if status ~= "pending" then return log(status == "success" and "passed" or "failed") end
  local name = tostring(test.name):gsub("\n", " ")
  log(skip.was_asked(name) and "skipped" or "unasked " .. name)
end)

for _, kind in ipairs { "error", "failure" } do
  on({ kind }, function(element)
    if element.descriptor ~= "it" then log "failed" end
  end)
end

on({ "exit" }, function()
  log "finished"
end)
