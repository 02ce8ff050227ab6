-- How specs and their jobs tell each other where they are: through files.
local lull = require "lull"

local workers = {}

workers.kinds = {
  { name = "thread", run = lull.to_thread, pool = lull.thread_pool },
  { name = "process", run = lull.to_process, pool = lull.process_pool },
}

function workers.exists(path)
  local file <close> = io.open(path)
  return file ~= nil
end

-- Makes a file appear whole.
function workers.mark(path, text)
  local file = assert(io.open(path .. ".part", "w"))
  assert(file:write(text or ""))
  assert(file:close())
  assert(os.rename(path .. ".part", path))
end

-- Waits for `condition` to hold, in a task or a job. The limit only turns a hang into a failure.
function workers.poll(condition, ...)
  local sleep = lull.current() and lull.sleep or lull.blocking_sleep
  for _ = 1, 30000 do
    if condition(...) then return end
    sleep(0.002)
  end
  error("what was waited for never happened", 2)
end

-- Waits for a file, and returns what it holds.
function workers.expect(path)
  workers.poll(workers.exists, path)
  local file <close> = assert(io.open(path))
  return file:read "a"
end

-- A job that says it has started, and goes on until it is told to end.
function workers.hold(started, release)
  workers.mark(started, workers.pid())
  return workers.expect(release)
end

-- Never returns. It allocates, as ThreadSanitizer holds signals back until a thread calls libc.
function workers.spin()
  while true do
    local _ = {}
  end
end

function workers.pid()
  local file <close> = assert(io.open "/proc/self/stat")
  return file:read "n"
end

-- The letter of a process's state, "Z" for a zombie; nil once it has been reaped.
function workers.state_of(pid)
  local file <close> = io.open("/proc/" .. pid .. "/stat")
  return file and (file:read "a" or ""):match ".*%) (%a)"
end

function workers.is_reaped(pid)
  return workers.state_of(pid) == nil
end

-- Reaping an orphan is up to the system.
function workers.is_dead(pid)
  return (workers.state_of(pid) or "Z") == "Z"
end

return workers
