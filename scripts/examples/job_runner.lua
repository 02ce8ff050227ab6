-- Runs shell commands side by side, and prints their output as it comes, each line under its job's
-- number. The first job to fail stops the others, and its exit code becomes the runner's.
--
--   lull job_runner.lua [-j JOBS_AT_ONCE] COMMAND...
local fs = require "lull.fs"
local lull = require "lull"
local process = require "lull.process"

local has_limit = arg[1] == "-j"
local limit = has_limit and math.tointeger(tonumber(arg[2])) or not has_limit and lull.cores
local jobs = {}
for index = has_limit and 3 or 1, #arg do
  jobs[#jobs + 1] = { number = #jobs + 1, command = arg[index] }
end
if not limit or limit < 1 or #jobs == 0 then
  io.stderr:write "usage: lull job_runner.lua [-j JOBS_AT_ONCE] COMMAND...\n"
  os.exit(2)
end

local LONGEST_LINE = 65536

-- A longer line comes in pieces: a read that fails leaves its bytes for the next.
local function lines_of(stream)
  return function()
    local line, message, code = stream:read_line(LONGEST_LINE)
    if code == "EMSGSIZE" then return stream:read_exactly(LONGEST_LINE) end
    if not line and code ~= "EOF" then error(message, 0) end
    return line
  end
end

-- Leaving this function closes the child, so a job that is cancelled leaves no process behind.
local function run(job)
  local child <close> = assert(
    process.spawn(
      { "sh", "-c", job.command },
      { stdin = "null", stdout = "pipe", stderr = "stdout" }
    )
  )
  for line in lines_of(child.stdout) do
    assert(fs.stdout:write("[", job.number, "] ", line, "\n"))
  end
  job.code = assert(child:wait()).code
  if job.code ~= 0 then error(job) end
end

local succeeded, failure = lull.try(lull.each, jobs, run, { limit = limit })
if succeeded then return end
if not failure.command then error(failure, 0) end
fs.stderr:write(
  ("job %d failed with code %d: %s\n"):format(failure.number, failure.code, failure.command)
)
lull.exit(failure.code)
