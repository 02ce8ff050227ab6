-- The workloads on cqueues. Usage: lua5.4 with_cqueues.lua WORKLOAD
local cqueues = require "cqueues"
local condition = require "cqueues.condition"
local promise = require "cqueues.promise"
local loop = cqueues.new()
local workloads = {}

function workloads.switch()
  for _ = 1, 100 do
    loop:wrap(function()
      for _ = 1, 20000 do
        cqueues.sleep(0)
      end
    end)
  end
end

function workloads.spawn()
  local function echo(i)
    cqueues.sleep(0)
    return i
  end
  local total = 0
  for _ = 1, 500 do
    local tasks = {}
    for i = 1, 1000 do
      tasks[i] = promise.new(echo, i)
    end
    for i = 1, 1000 do
      total = total + tasks[i]:get()
    end
  end
  assert(total == 500 * 500500)
end

function workloads.sleepers()
  local function nap(i)
    cqueues.sleep(1 + i * 7919 % 500 / 1000)
  end
  for i = 1, 200000 do
    loop:wrap(nap, i)
  end
end

function workloads.queue()
  local items, first, last, total, count = {}, 1, 0, 0, 2000000
  local not_empty, not_full = condition.new(), condition.new()
  for _ = 1, 3 do
    loop:wrap(function()
      while first <= count do
        if first > last then
          not_empty:wait()
        else
          total, items[first], first = total + items[first], nil, first + 1
          not_full:signal(1)
        end
      end
      not_empty:signal()
      assert(total == 2000001000000)
    end)
  end
  for i = 1, count do
    while last - first + 1 >= 3 do
      not_full:wait()
    end
    items[i], last = i, i
    not_empty:signal(1)
  end
end

function workloads.echo()
  local socket = require "cqueues.socket"
  local listener = assert(socket.listen({ host = "127.0.0.1", port = 0 }):listen())
  print((select(3, listener:localname())))
  io.stdout:flush()
  for stream in listener:clients { nodelay = true } do
    loop:wrap(function()
      stream:setmode("bn", "bn")
      stream:onerror(function(_, _, reason) -- the client leaves with a reset, which is no fault
        return reason
      end)
      repeat
        local bytes = stream:read(-65536)
      until not (bytes and stream:write(bytes))
    end)
  end
end

assert(loop:wrap(workloads[arg[1]]):loop())
