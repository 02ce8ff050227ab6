-- Files and databases block too: `io.read` or a plain SQLite binding would silence every task until
-- it returned. lull.fs and lull.sqlite do that work on other threads, so a heartbeat keeps its
-- rhythm while a large file is read and a slow query runs.
local fs = require "lull.fs"
local lull = require "lull"
local sqlite = require "lull.sqlite"

local BEAT = 0.1
local MEBIBYTE = 1024 * 1024

local ticks, missed = 0, 0

local function heartbeat()
  for period in lull.every(BEAT) do
    ticks = ticks + 1
    missed = period - ticks
  end
end

local function write_large_file(path)
  local file <close> = assert(fs.open(path, "w"))
  local piece = ("x"):rep(MEBIBYTE)
  for _ = 1, 128 do
    assert(file:write(piece))
  end
end

local function read_large_file(path)
  local file <close> = assert(fs.open(path))
  local size = 0
  while true do
    local piece, message, code = file:read()
    if code == "EOF" then return size end
    size = size + #assert(piece, message)
  end
end

local function slow_query()
  local db <close> = assert(sqlite.open ":memory:")
  local sql = [[
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
    SELECT sum(n) AS total FROM numbers]]
  return db:query(sql, 3000000)[1].total
end

local path = os.tmpname()
local _ <close> = lull.defer(function()
  fs.remove(path)
end)
write_large_file(path)

lull.spawn({ daemon = true }, heartbeat)
print(("file: read %d MiB"):format(read_large_file(path) // MEBIBYTE))
print(("query: the sum is %d"):format(slow_query()))
print(("heartbeat: %d ticks, %d missed"):format(ticks, missed))
