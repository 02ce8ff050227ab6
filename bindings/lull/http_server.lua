--- The server's half of lull.http.
local import = ...
local check = import "check"

local http = {}

local KIB, MIB = 1024, 1024 * 1024

local server_options = { max_body = "number", max_header = "number", idle = "number" }

--- Returns the option `key`, a count of at least `least`, where `math.huge` means no limit.
---@return integer
local function count_option(name, position, options, key, least, default)
  local value = options[key] or default
  local count = value >= math.maxinteger and math.maxinteger or math.tointeger(value)
  if not count or count < least then
    check.refuse(name, position, "option '%s' must be a whole number, at least %d", key, least)
  end
  return count --[[@as integer]]
end

function http.serve(listener, handler, options)
  local server = import "native.http_server"
  if getmetatable(listener) ~= "lull.Listener" then
    check.refuse("serve", 1, "lull.Listener expected, got %s", type(listener))
  end
  check.argument("serve", 2, handler, "function")
  options = check.options("serve", 3, options, server_options)
  local max_header = count_option("serve", 3, options, "max_header", 1, 64 * KIB)
  local max_body = count_option("serve", 3, options, "max_body", 0, 16 * MIB)
  local idle = options.idle or 60
  if idle <= 0 or idle ~= idle then check.refuse("serve", 3, "option 'idle' must be above 0") end

  return listener:serve(function(stream)
    local connection <close> =
      server.connection(stream, listener, handler, (stream:peer()), max_header, max_body, idle)
    for request in connection.receive, connection do
      connection:reply(handler(request))
    end
  end)
end

return http
