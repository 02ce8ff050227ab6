--- http.serve: its options, and the loop that answers the requests of one connection.
local import = ...
local check = import "check"
local failure = import "native.failure"
local http_request = import "http_request"
local lull = import "lull"
local serve = import "serve"
local server = import "native.http_server"

local guard, receive, reply = serve.guard, server.receive, server.reply

local KIB, MIB = 1024, 1024 * 1024

local OPTIONS = {
  max_body = "number",
  max_header = "number",
  max_connections = "number",
  idle = "number",
  stream = "boolean or function",
  cancel_when_gone = "boolean",
  on_error = "function",
}

---@class lull.http.Settings: lull.http.ServeOptions
---@field handler function
---@field max_streamed_body integer

-- Bodies that are sent

--- Calls a function that writes a body.
---@param fn function
---@param out lull.Stream
---@return any result, any message
local function produce(fn, out)
  local ok, result, message = failure.catch(fn, out)
  if ok then return result, message end
  return import("http_body").passes_on_failure(result, out) or failure.raise(result)
end

--- Sends a body that is a Stream or a function, after `reply` has sent the head.
---@param connection userdata
---@param body lull.Stream|function
---@param out lull.Stream? nil if the response has no body
local function send_body(connection, body, out)
  local source <close> = getmetatable(body) == "lull.Stream" and body
  if not out then return end
  ---@type function
  local send = source and import("http_body").copy or produce
  local result, message = send(body, out)
  if result or message == nil then
    out:close()
  elseif not server.is_refused(connection) and out:write "" then
    error(("the body of a response failed: %s"):format(tostring(message)), 0)
  end
  server.finish(connection)
end

--- Goes on with the results of `reply`. After a 101, returns the function that takes over.
---@param connection userdata
---@param body any
---@param out lull.Stream?
---@return function?
local function complete(connection, body, out)
  if not body then return nil end
  return import("http_upgrade").taker(body) or send_body(connection, body, out)
end

-- One request. Each of these functions returns what `complete` does.

---@param connection userdata
---@param request lull.http.Request
---@param handler function
local function answer(connection, request, handler)
  return complete(connection, reply(connection, handler(request)))
end

---@param connection userdata
---@param request lull.http.Request
---@param handler function
local function answer_until_gone(connection, request, handler)
  local gone, taker = request.gone, nil
  lull.group(function(group)
    group:spawn({ name = "cancel_when_gone", daemon = true }, function()
      gone:wait()
      group:cancel()
    end)
    taker = answer(connection, request, handler)
  end)
  server.abandon(connection)
  return taker
end

--- Gives the request its body, if that was deferred. Returns whether the body was accepted.
---@param connection userdata
---@param request lull.http.Request
---@param settings lull.http.Settings
local function receive_body(connection, request, settings)
  local stream = settings.stream
  if not stream then return true end
  if stream ~= true and not stream(request) then return server.buffer_body(connection, request) end
  return server.stream_body(connection, request, settings.max_streamed_body)
end

---@param connection userdata
---@param request lull.http.Request
---@param settings lull.http.Settings
local function exchange(connection, request, settings)
  if not receive_body(connection, request, settings) then return nil end
  local respond = settings.cancel_when_gone and answer_until_gone or answer
  return respond(connection, request, settings.handler)
end

--- Sends what `on_error` returned, unless another response has begun.
---@param connection userdata
---@param status integer?
local function recover(connection, status, body, headers)
  if status == nil or not server.awaits_reply(connection) then
    local _ <close> = getmetatable(body) == "lull.Stream" and body
    return server.fail(connection)
  end
  return complete(connection, reply(connection, status, body, headers))
end

---@param connection userdata
---@param request lull.http.Request
---@param settings lull.http.Settings
local function guarded_exchange(connection, request, settings)
  local on_error = settings.on_error
  local ok, result, body, headers =
    guard(on_error, request, exchange, connection, request, settings)
  if not ok then return recover(connection, result, body, headers) end
  return result and function(stream)
    guard(on_error, request, result, stream)
  end
end

-- A connection. No request stays in a variable while the next one is awaited.

---@param connection userdata
---@param settings lull.http.Settings
---@return function? taker
local function answer_all(connection, settings)
  local handler = settings.handler
  local general = settings.on_error and guarded_exchange
    or (settings.stream or settings.cancel_when_gone) and exchange
  while true do
    local request = receive(connection)
    if not request then return nil end
    local taker
    if general then
      taker = general(connection, request, settings)
    else
      local body, out = reply(connection, handler(request))
      taker = body and complete(connection, body, out)
    end
    if taker then return taker end
  end
end

---@param stream lull.Stream
---@param listener lull.Listener
---@param settings lull.http.Settings
---@return function? taker to be called afterwards, so that its stream costs no memory of HTTP's
local function attend(stream, listener, settings)
  local metatable = http_request.metatable(settings.max_body)
  local connection <close> = server.connection(
    stream,
    listener,
    settings.handler,
    (stream:peer()),
    metatable,
    settings.max_header,
    settings.max_body,
    settings.idle,
    settings.stream
  )
  metatable.connection = connection
  return answer_all(connection, settings)
end

-- The options

--- Returns the option `key`, a count of at least `least`, where `math.huge` means no limit.
---@param options table
---@param key string
---@param least integer
---@param default number
---@return integer
local function count_option(options, key, least, default)
  local value = options[key] or default
  local count = value >= math.maxinteger and math.maxinteger or math.tointeger(value)
  if not count or count < least then
    check.refuse("serve", 3, "option '%s' must be a whole number, at least %d", key, least)
  end
  return count --[[@as integer]]
end

local http = {}

function http.serve(listener, handler, options)
  if getmetatable(listener) ~= "lull.Listener" then
    check.refuse("serve", 1, "lull.Listener expected, got %s", type(listener))
  end
  check.argument("serve", 2, handler, "function")
  options = check.options("serve", 3, options, OPTIONS)
  local idle = options.idle or 60
  if idle <= 0 or idle ~= idle then check.refuse("serve", 3, "option 'idle' must be above 0") end
  ---@type lull.http.Settings
  local settings = {
    handler = handler,
    max_header = count_option(options, "max_header", 1, 64 * KIB),
    max_body = count_option(options, "max_body", 0, 16 * MIB),
    max_streamed_body = count_option(options, "max_body", 0, math.huge),
    idle = idle,
    stream = options.stream,
    cancel_when_gone = options.cancel_when_gone,
    on_error = options.on_error,
  }
  return listener:serve(function(stream)
    local taker = attend(stream, listener, settings)
    if taker then return taker(stream) end
  end, { max_connections = options.max_connections })
end

return http
