-- What the specs of the scheduler have in common.
local assert = require "luassert"
local command = require "spec.support.command"
local lull = require "lull"

local core = {}

-- `count`, or a hundredth of it under the eager collector.
function core.scaled(count)
  return os.getenv "LULL_EAGER_GC" and count // 100 or count
end

function core.nothing() end

function core.forever()
  lull.sleep(math.huge)
end

-- The error that the call raises.
function core.raised(fn, ...)
  local ok, err = pcall(fn, ...)
  if ok then error("the call raised nothing", 2) end
  return err
end

-- The kind of the condition that the call raises, or else the error itself.
function core.kind_raised(fn, ...)
  local err = core.raised(fn, ...)
  return lull.kind(err) or err
end

-- A job that sleeps, and then returns the values.
function core.returns_after(seconds, ...)
  local values = table.pack(...)
  return function()
    lull.sleep(seconds)
    return table.unpack(values, 1, values.n)
  end
end

function core.fails_after(seconds, err)
  return function()
    lull.sleep(seconds)
    error(err, 0)
  end
end

-- A job that waits to be cancelled, and then takes `seconds` to clean up.
function core.cleans_up_in(seconds)
  return function()
    local _ <close> = lull.defer(core.returns_after(seconds))
    core.forever()
  end
end

-- A `<close>` value that, unlike lull.defer, is not shielded. `fn` is given the error.
function core.on_close(fn)
  return setmetatable({}, {
    __close = function(_, err)
      fn(err)
    end,
  })
end

-- Returns a function that notes a word, and one that gives the notes: "early@0 late@1.5".
function core.journal()
  local notes = {}
  local function note(word)
    notes[#notes + 1] = ("%s@%g"):format(word, lull.now())
  end
  return note, function()
    return table.concat(notes, " ")
  end
end

function core.contains(text, ...)
  for _, part in ipairs { ... } do
    assert.matches(part, tostring(text), 1, true)
  end
end

function core.count(text, part)
  return select(2, text:gsub(part:gsub("%p", "%%%0"), ""))
end

-- Runs a script in virtual time, checks its exit status, and returns its stdout and stderr.
function core.script(status, source)
  local result = command.script(source, "--virtual-time", "--slow", "0")
  assert.equal(status, result.code, result.stdout .. result.stderr)
  return result.stdout, result.stderr
end

return core
