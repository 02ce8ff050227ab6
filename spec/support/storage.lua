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

-- A function that gives numbers from 1 to its argument, the same ones for the same seed.
function storage.random(seed)
  return function(most)
    seed = seed * 6364136223846793005 + 1442695040888963407
    return (seed >> 33) % most + 1
  end
end

-- Runs `fn(...)` in a task that is cancelled after some turns, after a moment, or never. Gives
-- true and its results if it returned, and false if the cancellation ended it.
function storage.cancel_at_random(random, fn, ...)
  local task, way = lull.spawn(fn, ...), random(3)
  for _ = 1, way == 1 and random(4) or 0 do
    lull.sleep(0)
  end
  if way == 2 then lull.sleep(random(500) * 1e-6) end
  if way ~= 3 then task:cancel() end
  local results = table.pack(pcall(task.await, task))
  if not results[1] and lull.kind(results[2]) ~= "cancelled" then error(results[2], 0) end
  return table.unpack(results, 1, results.n)
end

return storage
