-- Copies a large file through Streams, and fails if that takes 50 MiB of memory or more.
--
--   lull scripts/bench/copy_file.lua [MEBIBYTES]
local fs = require "lull.fs"
local lull = require "lull"
local process = require "lull.process"

local MEBIBYTE = 1024 * 1024
local MOST_RESIDENT = 50

local mebibytes = math.tointeger(tonumber(arg[1] or 1024))
assert(mebibytes and mebibytes > 0, "usage: copy_file.lua [MEBIBYTES]")

local function create(path)
  local file <close> = assert(fs.open(path, "w"))
  local filler = ("0123456789abcde\n"):rep(MEBIBYTE // 16):sub(9)
  for number = 1, mebibytes do
    assert(file:write(string.pack("i8", number), filler))
  end
end

local function copy(from, to)
  local source <close> = assert(fs.open(from))
  local target <close> = assert(fs.open(to, "w"))
  while true do
    local piece, message, code = source:read()
    if code == "EOF" then return end
    assert(piece, message)
    assert(target:write(piece))
  end
end

local function peak_resident()
  return tonumber(assert(fs.read "/proc/self/status"):match "VmHWM:%s*(%d+) kB") / 1024
end

local original, duplicate = os.tmpname(), os.tmpname()
local _ <close> = lull.defer(function()
  fs.remove(original)
  fs.remove(duplicate)
end)

create(original)
local start = lull.now()
copy(original, duplicate)
local seconds, resident = lull.now() - start, peak_resident()
assert(assert(process.run { "cmp", original, duplicate }).code == 0, "the copy differs")

print(("copied %d MiB in %.2f s: %.0f MiB/s"):format(mebibytes, seconds, mebibytes / seconds))
print(("peak resident memory: %.1f MiB (limit %d)"):format(resident, MOST_RESIDENT))
assert(resident < MOST_RESIDENT, "the copy took too much memory")
