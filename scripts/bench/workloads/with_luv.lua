-- The workloads on luv, under the least scheduler a user could write by hand:
-- no cancellation, no error routing. Usage: lua5.4 with_luv.lua WORKLOAD
local uv = require "luv"
local running, yield, resume = coroutine.running, coroutine.yield, coroutine.resume
local ready, idle = {}, uv.new_idle()

local function drain()
  local batch = ready
  ready = {}
  for i = 1, #batch do
    assert(resume(batch[i]))
  end
  if not ready[1] then idle:stop() end
end

---@param co thread
local function wake(co)
  if not ready[1] then idle:start(drain) end
  ready[#ready + 1] = co
end

---@param seconds number
local function sleep(seconds)
  local co = running()
  if seconds == 0 then
    wake(co)
  else
    local timer = uv.new_timer()
    timer:start(math.floor(seconds * 1000), 0, function()
      timer:close()
      wake(co)
    end)
  end
  yield()
end

---@param fn function
---@param argument? any
---@return table task
local function spawn(fn, argument)
  local task = {}
  wake(coroutine.create(function()
    task.result, task.done = fn(argument), true
    if task.waiter then wake(task.waiter) end
  end))
  return task
end

---@param task table
---@return any
local function await(task)
  if not task.done then
    task.waiter = running()
    yield()
  end
  return task.result
end

local workloads = {}

function workloads.switch()
  for _ = 1, 100 do
    spawn(function()
      for _ = 1, 20000 do
        sleep(0)
      end
    end)
  end
end

function workloads.spawn()
  local function echo(i)
    sleep(0)
    return i
  end
  local total = 0
  for _ = 1, 500 do
    local tasks = {}
    for i = 1, 1000 do
      tasks[i] = spawn(echo, i)
    end
    for i = 1, 1000 do
      total = total + await(tasks[i])
    end
  end
  assert(total == 500 * 500500)
end

function workloads.sleepers()
  local function nap(i)
    sleep(1 + i * 7919 % 500 / 1000)
  end
  local tasks = {}
  for i = 1, 200000 do
    tasks[i] = spawn(nap, i)
  end
  for i = 1, 200000 do
    await(tasks[i])
  end
end

function workloads.to_thread()
  local co, total = running(), 0
  local work = uv.new_work(function(x)
    return x
  end, function(x)
    total = total + x
    wake(co)
  end)
  for i = 1, 20000 do
    work:queue(i)
    yield()
  end
  assert(total == 200010000)
end

function workloads.echo()
  local listener = uv.new_tcp()
  assert(listener:bind("127.0.0.1", 0))
  assert(listener:listen(128, function()
    local stream = uv.new_tcp()
    listener:accept(stream)
    stream:nodelay(true)
    stream:read_start(function(_, bytes)
      return bytes and stream:write(bytes) or stream:close()
    end)
  end))
  print(listener:getsockname().port)
  io.stdout:flush()
end

spawn(workloads[arg[1]])
uv.run()
