--- What a request has beyond its fields: `gone` and `json`. They come from a metatable, which the
--- requests of one connection share, so a handler that uses neither pays for neither.
local import = ...
local check = import "check"

local http_request = {}

local DEFAULT_MAX_BODY = 16 * 1024 * 1024

--- The whole body of a request, whether or not it is streamed.
---@param name string of the function that asks
---@param request any
---@return string? body, string? message, string? code
function http_request.whole_body(name, request)
  ---@type any
  local body = type(request) == "table" and request.body
  if type(body) == "string" then return body end
  if getmetatable(body) ~= "lull.Stream" then
    check.refuse(name, 1, "a request with a body expected, got %s", check.type_name(request))
  end
  local metatable = getmetatable(request)
  return body:read_all(metatable and metatable.max_body or DEFAULT_MAX_BODY)
end

---@param request lull.http.Request
local function json(request)
  local body, message, code = http_request.whole_body("json", request)
  if not body then return nil, message, code end
  return import("json").decode(body)
end

---@param request lull.http.Request
---@param key any
local function index(request, key)
  if key == "json" then return json end
  if key == "gone" then
    return import("native.http_server").gone(getmetatable(request).connection)
  end
end

--- The caller sets its `connection`. `__uncopied` lets a request go to a worker without it.
---@param max_body integer
---@return table
function http_request.metatable(max_body)
  return { __index = index, __uncopied = true, max_body = max_body, connection = false }
end

return http_request
