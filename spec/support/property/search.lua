-- Looks for a program that violates a property, and cuts it down. The programs run in another
-- process, so that their stderr can be read, and a crash or a hang is a finding like any other.
local command = require "spec.support.command"
local generate = require "spec.support.property.generate"

local search = {}

-- Limits in seconds, which only turn a hang into a failure.
local BATCH_LIMIT, ATTEMPT_LIMIT, SHRINKING_LIMIT = 100, 5, 30
local TIMED_OUT = 124

-- Returns the output; and for a failure {seed=, property=, detail=, stderr=}.
local function run(first, last, source)
  local folder <close> = command.folder()
  local log, file = command.quote(folder / "log"), ""
  if source then
    command.write_file(folder / "program", source)
    file = command.quote(folder / "program")
  end
  local line = "timeout -k 1 %d lua5.4 spec/support/property/run.lua %s %d %d %s 2>%s"
  local limit = source and ATTEMPT_LIMIT or BATCH_LIMIT
  local result = command.shell(line:format(limit, log, first, last, file, log))
  if result.code == 0 then return result.stdout end
  local property, detail = result.stdout:match "violated ([^:]+): (.*)\n"
  return result.stdout,
    {
      seed = tonumber(result.stdout:match ".*seed (%d+)\n") or first,
      property = property or (result.code == TIMED_OUT and "no hang" or "no crash"),
      detail = detail or ("exit status " .. result.code),
      stderr = command.read_file(folder / "log"),
    }
end

local function depth_of(line)
  return #line:match "^ *"
end

-- The last line of the statement that begins at line `first`.
local function end_of_statement(lines, first)
  local last = first
  while lines[last + 1] and depth_of(lines[last + 1]) > depth_of(lines[first]) do
    last = last + 1
  end
  return last > first and last + 1 or first
end

local function without(lines, is_dropped)
  local rest = {}
  for index, line in ipairs(lines) do
    if not is_dropped(index) then rest[#rest + 1] = line end
  end
  return rest
end

local function gist(failure)
  return failure.property .. failure.detail:gsub("%d+", "")
end

-- Drops statements for as long as it fails in the same way. Returns the source and its failure.
local function shrink(source, failure)
  local lines, deadline, first = {}, os.time() + SHRINKING_LIMIT, 1
  for line in source:gmatch "[^\n]+" do
    lines[#lines + 1] = line
  end
  local length_at_start = #lines
  while lines[first] and os.time() < deadline do
    local last = end_of_statement(lines, first)
    local rest = without(lines, function(index)
      return index >= first and index <= last
    end)
    local shorter = table.concat(rest, "\n") .. "\n"
    local again = load(shorter) and select(2, run(failure.seed, failure.seed, shorter))
    if again and gist(again) == gist(failure) then
      lines, source, failure = rest, shorter, again
    else
      first = first + 1
    end
    if not lines[first] and #lines < length_at_start then
      first, length_at_start = 1, #lines
    end
  end
  return source, failure
end

local REPORT = [[
seed %d violates "%s": %s
Replay it with LULL_PROPERTY_SEED=%d. Its program, cut down to what it takes:

%s
The end of stderr:
%s]]

-- Runs the programs of these seeds, and adds the situations they reach to the counts in `reached`.
-- Returns a report if one fails.
function search.seeds(first, last, reached)
  local output, failure = run(first, last)
  for count, situation in output:gmatch "reached (%d+) ([^\n]+)" do
    reached[situation] = (reached[situation] or 0) + tonumber(count)
  end
  if not failure then return nil end
  local seed, source = failure.seed, generate(failure.seed)
  source, failure = shrink(source, failure)
  return REPORT:format(
    seed,
    failure.property,
    failure.detail,
    seed,
    source,
    failure.stderr:sub(-1500)
  )
end

return search
