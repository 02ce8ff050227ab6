-- Lua that makes no use of lull. Prints the processor time of one workload.
-- Usage: lua5.4 plain.lua WORKLOAD, or the same with lull
local workloads = {}

---@param work function
local function time(work)
  local start = os.clock()
  work()
  print(os.clock() - start)
end

function workloads.generator()
  local numbers = coroutine.wrap(function()
    for i = 1, 1000000 do
      coroutine.yield(i)
    end
  end)
  time(function()
    local total = 0
    for number in numbers do
      total = total + number
    end
    assert(total == 500000500000)
  end)
end

function workloads.failure()
  local function fail()
    error "no luck"
  end
  time(function()
    for _ = 1, 50000 do
      assert(not coroutine.resume(coroutine.create(fail)))
    end
  end)
end

function workloads.require()
  time(function()
    for _ = 1, 1000000 do
      require "string"
    end
  end)
end

function workloads.garbage()
  local heap = {}
  for i = 1, 500000 do
    heap[i] = { i }
  end
  time(function()
    for i = 1, 2000000 do
      local _ = { i }
    end
  end)
  assert(#heap == 500000)
end

workloads[arg[1]]()
