-- What the specs of files, child processes and SQLite share.
local assert = require "luassert"
local command = require "spec.support.command"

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

return storage
