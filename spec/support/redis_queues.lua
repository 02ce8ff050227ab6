-- What the specs of the Redis queue share.
local lull = require "lull"
local net = require "lull.net"
local redis = require "lull.redis"

local queues = {}

function queues.url(server)
  return "redis://127.0.0.1:" .. server.port
end

function queues.open(server, options)
  return assert(redis.queue(queues.url(server), "jobs", options))
end

-- Gives the list that the texts of all reports go to, until it is closed.
function queues.reports()
  local texts = {}
  local previous = lull.on_report(function(report)
    if report.kind ~= "stall" then texts[#texts + 1] = report.text end
  end)
  return setmetatable(texts, {
    __close = function()
      lull.on_report(previous)
    end,
    __tostring = function()
      return table.concat(texts, "\n")
    end,
  })
end

function queues.await(condition)
  lull.timeout(30, function()
    while not condition() do
      lull.sleep(0.005)
    end
  end)
end

function queues.drain(queue)
  local items = {}
  queue:close()
  for item in queue:items() do
    items[#items + 1] = item
    queue:task_done()
  end
  return items
end

-- A proxy in front of `server`. `proxy.on_request(bytes)` and `proxy.on_reply(bytes, request)` see
-- each piece first, and may wait. If one gives true, the piece is dropped and the connection cut.
function queues.proxy(server)
  local listener = assert(net.listen("127.0.0.1", 0))
  local proxy = { port = listener.port }
  local function relay(client)
    local upstream <close> = assert(net.connect("127.0.0.1", server.port))
    local request
    local function copy(from, to, hook)
      for bytes in
        function()
          return (from:read())
        end
      do
        if from == client then request = bytes end
        if proxy[hook] and proxy[hook](bytes, request) or not to:write(bytes) then return end
      end
    end
    lull.group(function(group)
      group:spawn(function()
        copy(client, upstream, "on_request")
        group:cancel()
      end)
      copy(upstream, client, "on_reply")
      group:cancel()
    end)
  end
  local task = lull.spawn({ daemon = true }, listener.serve, listener, relay)
  return setmetatable(proxy, {
    __close = function()
      task:cancel()
      listener:close()
    end,
  })
end

return queues
