--- http.router. The patterns form a tree with a level for each segment of a path.
local import = ...
local check = import "check"
local core = import "native.core"
local http_text = import "http_text"
local unescape = import("native.http_text").unescape

--- A segment of a pattern is a string, which matches itself, or one of these. The larger matches
--- all that the smaller does.
local ONE, REST = 1, 2

--- In place of the method of a pattern that has none.
local ANY = ""

---@class lull.http.Route
---@field pattern string
---@field method string
---@field segments (string|integer)[]
---@field names string[] of its parameters, in order
---@field handler function

---@class lull.http.Node
---@field children table<string|integer, lull.http.Node> by segment
---@field routes table<string, lull.http.Route> those that end here, by method

-- Building

---@param pattern string
---@param format string
local function refuse(pattern, format, ...)
  check.refuse("router", 1, "pattern %q: " .. format, pattern, ...)
end

---@param route lull.http.Route
---@param text string
local function add_segment(route, text)
  local segments, names = route.segments, route.names
  if segments[#segments] == REST then refuse(route.pattern, "{name...} must come last") end
  local name = text:match "^{([%a_][%w_]*)}$" or text:match "^{([%a_][%w_]*)%.%.%.}$"
  if not name then
    if text:find "[{}]" then refuse(route.pattern, "a parameter is a whole segment, as {name}") end
    segments[#segments + 1] = unescape(text)
    return
  end
  for _, earlier in ipairs(names) do
    if earlier == name then refuse(route.pattern, "{%s} is repeated", name) end
  end
  names[#names + 1], segments[#segments + 1] = name, #text == #name + 2 and ONE or REST
end

---@param pattern string
---@param handler any
---@return lull.http.Route
local function parse(pattern, handler)
  local method, path = pattern:match "^([A-Z-]+) +(/.*)"
  path = path or pattern:match "^/.*"
  if not path then refuse(pattern, 'expected "/path" or "METHOD /path"') end
  if path:find "[?#]" then refuse(pattern, "only the path is matched, not a query") end
  if not core.is_callable(handler) then
    refuse(pattern, "function expected, got %s", check.type_name(handler))
  end
  local route =
    { pattern = pattern, method = method or ANY, segments = {}, names = {}, handler = handler }
  for text in path:gmatch "/([^/]*)" do
    add_segment(route, text)
  end
  return route
end

--- Whether two routes that match a same path tie for it: either their paths are alike and so are
--- their methods, or each path is the more specific one somewhere.
---@param a lull.http.Route
---@param b lull.http.Route
local function ties(a, b)
  local a_leads, b_leads = false, false
  for index = 1, math.min(#a.segments, #b.segments) do
    local width_a = math.type(a.segments[index]) and a.segments[index] or 0
    local width_b = math.type(b.segments[index]) and b.segments[index] or 0
    a_leads, b_leads = a_leads or width_a < width_b, b_leads or width_b < width_a
  end
  if a.method == b.method then return a_leads == b_leads end
  return a_leads and b_leads and (a.method == ANY or b.method == ANY)
end

--- Refuses `route` if it ties with one under `node`, whose children are the segments at `depth`.
---@param node lull.http.Node?
---@param route lull.http.Route
---@param depth integer
local function check_ties(node, route, depth)
  if not node then return end
  local segment = route.segments[depth]
  local is_within_rest = not segment and route.segments[#route.segments] == REST
  for _, other in pairs(node.routes) do
    if (not segment or other.segments[depth - 1] == REST) and ties(route, other) then
      refuse(route.pattern, "it ties with %q, since neither is more specific", other.pattern)
    end
  end
  if type(segment) == "string" then
    check_ties(node.children[segment], route, depth + 1)
    if segment ~= "" then check_ties(node.children[ONE], route, depth + 1) end
    check_ties(node.children[REST], route, depth + 1)
  elseif segment or is_within_rest then
    for key, child in pairs(node.children) do
      if key ~= "" or segment ~= ONE then check_ties(child, route, depth + 1) end
    end
  end
end

---@param node lull.http.Node
---@param route lull.http.Route
local function insert(node, route)
  check_ties(node, route, 1)
  for _, segment in ipairs(route.segments) do
    node.children[segment] = node.children[segment] or { children = {}, routes = {} }
    node = node.children[segment]
  end
  node.routes[route.method] = route
end

-- Matching

---@class lull.http.Search
---@field method string
---@field path string
---@field is_escaped boolean
---@field allowed table<string, true>? the methods of the routes that matched only the path
---@field [integer] string the values of the parameters

---@param node lull.http.Node
---@param search lull.http.Search
---@return lull.http.Route?
local function choose(node, search)
  local routes, method = node.routes, search.method
  local route = routes[method] or method == "HEAD" and routes.GET or routes[ANY]
  if route then return route end
  for other in pairs(routes) do
    search.allowed = search.allowed or {}
    search.allowed[other] = true
  end
end

--- Finds the route for the path from `start`, which follows a "/". The more specific children come
--- first, so the first route found is the most specific.
---@param node lull.http.Node
---@param search lull.http.Search
---@param start integer? nil at the end of the path
---@param count integer of the parameters so far
---@return lull.http.Route?
local function find(node, search, start, count)
  if not start then return choose(node, search) end
  local path, children = search.path, node.children
  local slash = path:find("/", start, true)
  local segment = path:sub(start, slash and slash - 1)
  if search.is_escaped then segment = unescape(segment) end
  local literal, one, rest = children[segment], children[ONE], children[REST]
  local route = literal and find(literal, search, slash and slash + 1, count)
  if not route and one and segment ~= "" then
    search[count + 1] = segment
    route = find(one, search, slash and slash + 1, count + 1)
  end
  if route or not rest then return route end
  search[count + 1] = search.is_escaped and unescape(path:sub(start)) or path:sub(start)
  return choose(rest, search)
end

--- The path as it was sent, if it has escapes: there a "%2F" does not separate segments. But a path
--- that an outer handler has changed is taken as it is.
---@param request lull.http.Request
---@return string?
local function escaped_path(request)
  local target = request.target
  if not target or not target:find("%", 1, true) then return nil end
  local path = target:match "^/[^?#]*" or target:match "^%a+://[^/?#]*([^?#]*)"
  return path and unescape(path) == request.path and path or nil
end

---@param allowed table<string, true>?
local function refuse_request(allowed)
  if not allowed then return http_text.plain_response(404, "not found") end
  allowed.HEAD = allowed.HEAD or allowed.GET
  local methods = {}
  for method in pairs(allowed) do
    methods[#methods + 1] = method
  end
  table.sort(methods)
  return http_text.plain_response(
    405,
    "method not allowed",
    { allow = table.concat(methods, ", ") }
  )
end

---@param root lull.http.Node
---@param request lull.http.Request
local function dispatch(root, request)
  local escaped = escaped_path(request)
  local path = escaped or request.path
  local search = { method = request.method, path = path, is_escaped = escaped ~= nil }
  local route = path:sub(1, 1) == "/" and find(root, search, 2, 0)
  if not route then return refuse_request(search.allowed) end
  local params = {}
  for index, name in ipairs(route.names) do
    params[name] = search[index]
  end
  request.params = params
  return route.handler(request)
end

local http = {}

function http.router(handlers)
  check.argument("router", 1, handlers, "table")
  local patterns = {}
  for pattern in pairs(handlers) do
    if type(pattern) ~= "string" then
      check.refuse("router", 1, "a pattern must be a string, got %s", type(pattern))
    end
    patterns[#patterns + 1] = pattern
  end
  table.sort(patterns) -- so that a mistake gives the same message in every run
  local root = { children = {}, routes = {} }
  for _, pattern in ipairs(patterns) do
    insert(root, parse(pattern, handlers[pattern]))
  end
  return function(request)
    return dispatch(root, request)
  end
end

return http
