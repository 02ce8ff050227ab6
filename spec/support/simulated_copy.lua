-- Declares the tests of other spec files once more, for a `describe` that is tagged #simulate.
-- So the two networks cannot drift apart.
--
-- A test that involves the system has no copy: another process cannot reach the network in memory.
-- Such a test is known by the words in its source, or else by its name.
local busted = require "busted"
local lull = require "lull"
local process = require "lull.process"
local skip = require "spec.support.skip"

local SYSTEM_WORDS =
  { "python", "curl", "openssl", "process%.", "command%.", "deaf_peer", "script" }

-- Commands that only turn one text into another.
local FILTERS = { "^gzip", "base64" }

local function source_of(fn)
  local place, lines, number = debug.getinfo(fn, "S"), {}, 0
  for line in io.lines(place.source:sub(2)) do
    number = number + 1
    if number >= place.linedefined and number <= place.lastlinedefined then
      lines[#lines + 1] = line
    end
  end
  return table.concat(lines, "\n"):lower()
end

local function has_any(text, patterns)
  for _, pattern in ipairs(patterns) do
    if text:find(pattern) then return true end
  end
  return false
end

local function refuse()
  error "this test starts a process: list it among those that need the system"
end

-- A child would take a simulated port for a real one, which may be anybody's.
local function without_children(fn)
  return function()
    local spawn, run = process.spawn, process.run
    local _ <close> = lull.defer(function()
      process.spawn, process.run = spawn, run
    end)
    process.spawn = refuse
    process.run = function(words, options)
      if not has_any(table.concat(words, " "), FILTERS) then refuse() end
      return run(words, options)
    end
    fn()
  end
end

-- `system_tests` has patterns for the names of further tests or groups that need the system.
return function(globals, path, system_tests)
  local function filtered(it)
    return function(name, fn)
      if has_any(name, system_tests or {}) or has_any(source_of(fn), SYSTEM_WORDS) then return end
      it(name, without_children(fn))
    end
  end
  local own_skip = {}
  for _, name in ipairs { "under", "without" } do
    own_skip[name] = function(...)
      return filtered(skip[name](...))
    end
  end
  local environment = setmetatable({ it = filtered(busted.it) }, { __index = globals })
  function environment.describe(name, fn)
    if not has_any(name, system_tests or {}) then busted.describe(name, fn) end
  end
  function environment.require(name)
    return name == "spec.support.skip" and own_skip or require(name)
  end
  assert(loadfile(path, "t", environment))()
end
