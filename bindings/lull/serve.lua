--- listener:serve, and the parts of it that http.serve shares.
local import = ...
local check = import "check"
local failure = import "native.failure"
local lull = import "lull"
local native = import "native.net"

local serve = {}

local OPTIONS = { on_error = "function", max_connections = "number" }
local REPORT_INTERVAL = 60

--- Checks the option `max_connections`, and gives it, or `math.huge` for no limit.
---@param name string
---@param position integer
---@param options {max_connections: number?}
---@return number
function serve.check_limit(name, position, options)
  local limit = options.max_connections or math.huge
  if limit ~= math.huge and not (math.tointeger(limit) and limit >= 1) then
    check.refuse(name, position, "option 'max_connections' must be a whole number, at least 1")
  end
  return limit
end

--- Reports a handler's failure unless it has been taken, however the block that holds it ends.
local Pending = {
  __close = function(pending)
    if pending.is_taken then return end
    failure.report(pending.failure, "its connection was closed, and the server goes on")
  end,
}

---@param pending table
---@param returned boolean
---@return ...
local function after_on_error(pending, returned, ...)
  pending.is_taken = returned
  if returned then return ... end
  failure.report(..., "it came from on_error, and the server goes on")
end

---@param on_error function?
---@param subject any
---@param returned boolean
---@return boolean returned, ...
local function after_handler(on_error, subject, returned, ...)
  if returned then return true, ... end
  local pending <close> = setmetatable({ failure = ... }, Pending)
  if not on_error then return false end
  return false, after_on_error(pending, failure.catch(on_error, failure.error(...), subject))
end

--- Calls `handler(...)`, and gives `true` and its results. If it raises, gives `false` and the
--- results of `on_error(err, subject)`. The error is reported if there is no `on_error`, or if that
--- does not return. A cancellation passes through.
---@param on_error function?
---@param subject any
---@param handler function
---@return boolean returned, ...
function serve.guard(on_error, subject, handler, ...)
  return after_handler(on_error, subject, failure.catch(handler, ...))
end

--- The connections of one call of `serve`.
---@class lull.private.Server
---@field listener lull.Listener
---@field handler fun(stream: lull.Stream)
---@field on_error function?
---@field room number How many more connections it may take.
---@field has_room lull.Event
---@field unattended table<lull.Stream, integer> Those whose tasks have not started, numbered.
---@field accepted integer
---@field reported number When a failure to accept was last reported.

--- A task that is cancelled before it starts never runs, so it cannot close its stream.
local Server = {
  __close = function(server)
    local numbers, streams = server.unattended, {}
    for stream in pairs(numbers) do
      streams[#streams + 1] = stream
    end
    table.sort(streams, function(left, right) -- a simulation must close them in one order
      return numbers[left] < numbers[right]
    end)
    for _, stream in ipairs(streams) do
      native.close_at_once(stream)
    end
    native.count_server(server.listener, -1)
  end,
}

--- After an error the stream is closed without a flush, which might wait for a peer that is stuck.
---@param server lull.private.Server
---@param stream lull.Stream
local function attend(server, stream)
  server.unattended[stream] = nil
  local _ <close> = stream
  if not serve.guard(server.on_error, stream, server.handler, stream) then
    native.close_at_once(stream)
  end
end

local Place = {
  __close = function(place)
    local server = place.server
    server.room = server.room + 1
    server.has_room:set()
  end,
}

---@param server lull.private.Server
---@param stream lull.Stream
local function attend_within_limit(server, stream)
  local _ <close> = setmetatable({ server = server }, Place)
  attend(server, stream)
end

--- The next connection, or nil once the listener is closed. After a failure `accept` pauses by
--- itself.
---@param server lull.private.Server
---@return lull.Stream?
local function next_connection(server)
  while server.room == 0 do
    server.has_room:clear()
    server.has_room:wait()
  end
  while true do
    local stream, message, code = server.listener:accept()
    if stream or code == "EBADF" then return stream end
    if lull.now() - server.reported >= REPORT_INTERVAL then
      server.reported = lull.now()
      native.warn("cannot accept connections for now, and will keep trying: " .. message)
    end
  end
end

---@param listener lull.Listener
---@param handler fun(stream: lull.Stream)
---@param options lull.ServeOptions?
---@return true
function serve.run(listener, handler, options)
  options = check.options("serve", 2, options, OPTIONS)
  local server = {
    listener = listener,
    handler = handler,
    on_error = options.on_error,
    room = serve.check_limit("serve", 2, options),
    has_room = lull.event { name = "room under max_connections" },
    unattended = {},
    accepted = 0,
    reported = -math.huge,
  }
  local body = server.room == math.huge and attend or attend_within_limit
  native.count_server(listener, 1)
  local _ <close> = setmetatable(server, Server)
  lull.group(function(group)
    for stream in next_connection, server do
      server.accepted = server.accepted + 1
      server.unattended[stream], server.room = server.accepted, server.room - 1
      group:spawn({ name = "connection " .. native.name(stream) }, body, server, stream)
    end
  end)
  return true
end

return serve
