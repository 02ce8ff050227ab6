--- lull.redis: opens a queue on a Redis Stream. From the top down, its parts are redis_queue (the
--- methods), redis_client (the background task), redis_ledger (the client's state), redis_session
--- and redis_connection (the wire), and redis_script (what Redis runs).
local import = ...
local check = import "check"
local clients = import "redis_client"
local connections = import "redis_connection"
local core = import "native.core"
local queues = import "redis_queue"

local redis = {}

local OPTIONS =
  { maxsize = "integer", lease = "number", attempts = "integer", tls = "boolean or table" }

--- Redis's Lua counts in floats, so the options are kept to what those hold exactly. A larger value
--- means the same in practice: no limit.
local LARGEST = 1 << 31

---@param options table
---@return {maxsize: integer, lease: number, attempts: integer}
local function check_limits(options)
  local maxsize, lease, attempts = options.maxsize or 0, options.lease or 30, options.attempts or 5
  if maxsize < 0 then check.refuse("queue", 3, "option 'maxsize' must be at least 0") end
  if attempts < 1 then check.refuse("queue", 3, "option 'attempts' must be at least 1") end
  if lease <= 0 or lease ~= lease then
    check.refuse("queue", 3, "option 'lease' must be more than 0 seconds")
  end
  return {
    maxsize = math.tointeger(math.min(maxsize, LARGEST)),
    lease = math.min(lease, LARGEST),
    attempts = math.tointeger(math.min(attempts, LARGEST)),
  }
end

function redis.queue(url, name, options)
  check.argument("queue", 1, url, "string")
  check.argument("queue", 2, name, "string")
  if name == "" or string.find(name, "%c") then
    check.refuse("queue", 2, "a name cannot be empty or hold a control character")
  end
  options = check.options("queue", 3, options, OPTIONS)
  local limits = check_limits(options)
  if options.tls then import("tls").check("queue", 3, options.tls) end
  core.check_can_wait "queue"

  local place, client, message, code
  place, message, code = connections.parse_url(url)
  if not place then return nil, message, code end
  if options.tls and not place.is_secure then
    check.refuse("queue", 3, "option 'tls' needs a rediss:// URL")
  end
  place.tls = place.is_secure and (options.tls or true)
  client, message, code = clients.open(place, name, limits)
  if not client then return nil, message, code end
  return queues.new(client)
end

return redis
