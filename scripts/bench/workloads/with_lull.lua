-- The workloads on lull. Usage: lull with_lull.lua WORKLOAD
local lull = require "lull"
local workloads = {}

---@param fn function
local function hundred(fn)
  local jobs = {}
  for i = 1, 100 do
    jobs[i] = fn
  end
  lull.gather(jobs)
end

function workloads.switch()
  hundred(function()
    for _ = 1, 20000 do
      lull.sleep(0)
    end
  end)
end

function workloads.spawn()
  local function echo(i)
    lull.sleep(0)
    return i
  end
  local total = 0
  for _ = 1, 500 do
    local tasks = {}
    for i = 1, 1000 do
      tasks[i] = lull.spawn(echo, i)
    end
    for i = 1, 1000 do
      total = total + tasks[i]:await()
    end
  end
  assert(total == 500 * 500500)
end

function workloads.sleepers()
  local function nap(i)
    lull.sleep(1 + i * 7919 % 500 / 1000)
  end
  local tasks = {}
  for i = 1, 200000 do
    tasks[i] = lull.spawn(nap, i)
  end
  for i = 1, 200000 do
    tasks[i]:await()
  end
end

function workloads.queue()
  local items, total, consumers = lull.queue(3), 0, {}
  for i = 1, 3 do
    consumers[i] = lull.spawn(function()
      while true do
        local item = items:get()
        total = total + item
        items:task_done()
      end
    end)
  end
  for i = 1, 2000000 do
    items:put(i)
  end
  items:join()
  for _, consumer in ipairs(consumers) do
    consumer:cancel()
  end
  assert(total == 2000001000000)
end

function workloads.timeout()
  hundred(function()
    for _ = 1, 5000 do
      lull.timeout(60, lull.sleep, 0)
    end
  end)
end

function workloads.to_thread()
  local function echo(x)
    return x
  end
  local total = 0
  for i = 1, 20000 do
    total = total + lull.to_thread(echo, i)
  end
  assert(total == 200010000)
end

--- Listens on a free port, and prints it.
---@param options table?
---@return lull.Listener
local function listen(options)
  local listener = assert(require("lull.net").listen("127.0.0.1", 0, options))
  print(listener.port)
  io.stdout:flush()
  return listener
end

local function hello()
  return 200, "hello", { ["content-type"] = "text/plain" }
end

function workloads.http()
  require("lull.http").serve(listen(), hello)
end

function workloads.https()
  require("lull.http").serve(listen { tls = { cert = os.getenv "BENCH_IDENTITY" } }, hello)
end

function workloads.api()
  local json = require "lull.json"
  require("lull.http").serve(listen(), function(request)
    local order, cents, skus = json.decode(request.body --[[@as string]]), 0, {}
    for i, line in ipairs(order.lines) do
      cents, skus[i] = cents + line.count * line.cents, line.sku
    end
    local reply = json.encode { id = order.id, cents = cents, skus = skus }
    return 200, reply, { ["content-type"] = "application/json" }
  end)
end

function workloads.websocket()
  local websocket = require "lull.websocket"
  local function echo(socket)
    for text in socket:messages() do
      socket:send(text)
    end
  end
  require("lull.http").serve(listen(), function(request)
    return websocket.accept(request, echo)
  end)
end

function workloads.echo()
  listen():serve(function(stream)
    repeat
      local bytes = stream:read()
    until not (bytes and stream:write(bytes))
  end)
end

--- Prints the processor time of sending `arg[2]` tables to a thread.
function workloads.send_tables()
  local function count(list)
    return #list
  end
  local tables = {}
  for i = 1, assert(math.tointeger(arg[2])) do
    tables[i] = { id = i }
  end
  lull.to_thread(count, {})
  local start = os.clock()
  assert(lull.to_thread(count, tables) == #tables)
  print(os.clock() - start)
end

lull.run(workloads[arg[1]])
