-- Reading a large file with `io`, hashing it, and a query through a blocking driver each hold the
-- thread, so a heartbeat stops until they are over. lull names the guilty lines on stderr.
-- async_storage.lua is the cure for the file and the query, and cpu_bound.lua for the hashing.
local lull = require "lull"
local sqlite = require "lull.sqlite"

-- Only a virtual clock still reads 0 here.
if lull.now() == 0 then return print "This scenario needs real time: leave out --virtual-time." end

local BEAT = 0.01
local MEBIBYTE = 1024 * 1024

local ticks = 0

local function write_large_file(path)
  local file <close> = assert(io.open(path, "wb"))
  local piece = ("x"):rep(MEBIBYTE)
  for _ = 1, 128 do
    assert(file:write(piece))
  end
end

local function read_large_file(path)
  local file <close> = assert(io.open(path, "rb"))
  return assert(file:read "a")
end

local function hash(text) -- FNV-1a, eight bytes at a time
  local sum, unpack = 0xcbf29ce484222325, string.unpack
  for position = 1, #text, 8 do
    sum = (sum ~ unpack("i8", text, position)) * 0x100000001b3
  end
  return sum
end

local function slow_query()
  local db <close> = assert(sqlite.open ":memory:")
  local sql = [[
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
    SELECT sum(n) AS total FROM numbers]]
  return db:query(sql, 3000000)[1].total
end

local function quote(word) -- for the shell
  return "'" .. word:gsub("'", [['\'']]) .. "' "
end

-- Stands for a blocking driver: another process runs the query, and this one sits and waits.
local function blocking_query()
  local first = -1 -- the lull command is the first word before the script
  while arg[first - 1] do
    first = first - 1
  end
  local database <close> = assert(io.popen(quote(arg[first]) .. quote(arg[0]) .. "query"))
  return assert(database:read "n")
end

if arg[1] == "query" then return print(slow_query()) end

local function watch(name, step, ...)
  lull.sleep(2 * BEAT) -- the heartbeat is alive between the steps
  local start, ticks_before = lull.now(), ticks
  local result = step(...)
  local due = (lull.now() - start) // BEAT
  print(("%s: %d ticks, where %d were due"):format(name, ticks - ticks_before, due))
  return result
end

local path = os.tmpname()
local _ <close> = lull.defer(function()
  os.remove(path)
end)
write_large_file(path)

lull.spawn({ name = "heartbeat", daemon = true }, function()
  for _ in lull.every(BEAT) do
    ticks = ticks + 1
  end
end)
local text = watch("file", read_large_file, path)
watch("hash", hash, text)
assert(watch("query", blocking_query) == 4500001500000)
