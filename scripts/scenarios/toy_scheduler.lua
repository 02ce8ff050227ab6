-- sockets.lua again, on a scheduler made here from bare coroutines. This is what lull does inside:
-- run each ready task until it waits; when none is ready, sleep until the next deadline.
local lull = require "lull" -- for its clock alone

local ready = {} -- tasks that can run, first in, first out
local timers = {} -- a priority queue of { deadline =, task = }, the earliest first

-- A task is a coroutine.
local function spawn(fn, ...)
  local arguments = table.pack(...)
  local task = coroutine.create(function()
    fn(table.unpack(arguments, 1, arguments.n))
  end)
  table.insert(ready, task)
end

-- To wait is to leave word of when to be woken, and yield to the scheduler.
local function sleep(seconds)
  local deadline = lull.now() + seconds
  local place = #timers + 1
  while place > 1 and timers[place - 1].deadline > deadline do -- equal deadlines keep their order
    place = place - 1
  end
  table.insert(timers, place, { deadline = deadline, task = coroutine.running() })
  coroutine.yield()
end

local function run()
  while #ready > 0 or #timers > 0 do
    if #ready == 0 then lull.blocking_sleep(timers[1].deadline - lull.now()) end -- never spin
    while #timers > 0 and timers[1].deadline <= lull.now() do
      table.insert(ready, table.remove(timers, 1).task)
    end
    for _ = 1, #ready do
      assert(coroutine.resume(table.remove(ready, 1)))
    end
  end
end

local function read_socket(number, chunk_size)
  local left = 4096
  while left > 0 do
    print(("socket %d: read %d bytes"):format(number, chunk_size))
    left = left - chunk_size
    sleep(0.5)
  end
  print(("socket %d: finished"):format(number))
end

spawn(read_socket, 1, 1024)
spawn(read_socket, 2, 2048)
spawn(read_socket, 3, 512)
run()

print(("total: t=%.0f"):format(lull.now()))
