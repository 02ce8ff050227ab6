-- What the specs of files, child processes and SQLite share.
local assert = require "luassert"
local command = require "spec.support.command"
local lull = require "lull"

local storage = {}

-- Lines of ten bytes: larger than any buffer, and different at every place.
local lines = {}
for number = 1, 100000 do
  lines[number] = ("%09d\n"):format(number)
end
storage.LARGE = table.concat(lines)

-- Put before a statement, it gives a table `c` whose column `n` counts up for ever.
storage.ENDLESS = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) "

-- Runs `source` between two pieces of shell. It has the locals `lull`, `fs` and `path`; to the
-- shell, the path is "$FILE". The blocking report is off, as a loaded machine sets it off.
function storage.script(path, before, source, after)
  local folder <close> = command.folder()
  local head = 'local lull, fs, path = require "lull", require "lull.fs", ...\n'
  command.write_file(folder / "script.lua", head .. source)
  local line = ('%s "$0" --slow 0 "$1" "$FILE" %s'):format(before, after or "")
  return command.run {
    "env",
    "FILE=" .. path,
    "bash",
    "-c",
    line,
    command.lull,
    folder / "script.lua",
  }
end

-- The error that `fn(...)` must raise.
function storage.raised(fn, ...)
  local succeeded, problem = pcall(fn, ...)
  assert.is_false(succeeded)
  return problem
end

-- The stdout of a line of shell that must succeed. It blocks the loop.
function storage.shell(format, ...)
  local words = { ... }
  for index, word in ipairs(words) do
    words[index] = command.quote(word)
  end
  local result = command.shell(format:format(table.unpack(words)))
  assert.equal(0, result.code, result.stderr)
  return result.stdout
end

-- Waits for something that no event announces. The limit only turns a hang into a failure.
function storage.eventually(condition)
  lull.timeout(60, function()
    while not condition() do
      lull.sleep(0.005)
    end
  end)
end

-- Checks that a call gave `nil, message, code` with a message that holds `subject`.
function storage.fails(code, subject, result, message, given_code)
  assert.is_nil(result)
  assert.equal(code, given_code, message)
  assert.matches(subject, message, 1, true)
end

-- Checks that `fn(...)` raises a message that holds `text`, at a line of a spec.
function storage.refuses(text, fn, ...)
  local succeeded, problem = pcall(function(...)
    return (fn(...))
  end, ...)
  assert.is_false(succeeded)
  assert.matches(text, problem, 1, true)
  assert.matches("^[%./]*spec/[%w_/]+%.lua:%d+:", problem)
end

-- Runs `fn(...)` in a task, cancels it once it waits and `is_ready()`, and checks how it ends.
function storage.cancel_when(is_ready, fn, ...)
  local task = lull.spawn(fn, ...)
  lull.sleep(0)
  storage.eventually(is_ready)
  task:cancel()
  local _, problem = pcall(task.await, task)
  assert.equal("cancelled", lull.kind(problem), tostring(problem))
end

-- The same, right in its first wait: before the loop can learn of any answer.
function storage.cancel(fn, ...)
  local _, problem = pcall(lull.group, function(group, ...)
    local task = group:spawn(fn, ...)
    group:spawn(task.cancel, task)
    task:await()
  end, ...)
  assert.equal("cancelled", lull.kind(problem), tostring(problem))
end

-- The state of a process as in `ps`, such as "S" or "Z"; nil if there is no such process.
function storage.state_of(pid)
  local file <close> = io.open("/proc/" .. pid .. "/stat")
  return file and (file:read "a" or ""):match ".*%) (%a)"
end

-- An orphan that has ended is init's to reap.
function storage.has_ended(pid)
  return (storage.state_of(pid) or "Z") == "Z"
end

return storage
