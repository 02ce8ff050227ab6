--- Checks that the sources keep to their layers, and prints each breach as FILE:LINE: MESSAGE.
--- Usage, from the root: lua5.4 scripts/layers.lua [FILES]
--- The whole tree is always read; FILES only narrows what is printed.

--- From the bottom up. A file may include from its own row and from those before it, as long as
--- that closes no circle of modules or of folders.
local LAYERS = {
  { "runtime/base" },
  { "runtime/platform" },
  { "runtime/scheduler" },
  { "runtime/work" },
  { "runtime/diagnostics", "runtime/search" },
  { "bindings/core" },
  { "bindings/json", "bindings/workers", "bindings/workers/codec" },
  { "bindings/io" },
  { "bindings/io/stream" },
  {
    "bindings/io/fs",
    "bindings/io/net",
    "bindings/io/process",
    "bindings/io/sim",
    "bindings/io/sqlite",
  },
  { "bindings/io/tls" },
  { "bindings/io/drivers", "bindings/io/http", "bindings/io/redis", "bindings/io/websocket" },
  { "bindings/io/http/client" },
  {
    "bindings/lull",
    "bindings/lull/cosocket",
    "bindings/lull/luasocket",
    "bindings/lull/repl",
    "bindings/types",
    "bindings/types/lull",
  },
  { "bindings" },
  { "bindings/cli" },
}

--- Any binding may include it. It includes nothing of lull's, so that closes no circle.
local PUBLIC_HEADER = "bindings/lull.h"
local HOOK_OWNER = "runtime/scheduler/hook.c"
local PLATFORM = "runtime/platform"

local LINUX_ONLY = { '[<"](linux/[%w_/]+%.h)', "[\"'](/proc)[/\"']", "%f[%w_](__linux_*)%f[^%w_]" }
for name in ("epoll eventfd inotify pidfd prctl signalfd syscall timerfd xattr"):gmatch "%a+" do
  LINUX_ONLY[#LINUX_ONLY + 1] = '[<"](sys/' .. name .. "%.h)"
end

---@type table<string, integer>
local level_of = {}
for level, folders in ipairs(LAYERS) do
  for _, folder in ipairs(folders) do
    level_of[folder] = level
  end
end

---@class layers.Source
---@field path string
---@field folder string
---@field module string The path without its extension, so that a header and its C file are one.
---@field code string

---@class layers.Include
---@field from layers.Source
---@field to layers.Source
---@field position integer

--- Like gmatch, but each match is given with its position first, and matches may overlap.
---@param text string
---@param pattern string With one capture.
---@return fun(): integer?, string
local function matches(text, pattern)
  local from = 1
  return function()
    local position, _, capture = text:find(pattern, from)
    from = (position or #text) + 1
    return position, capture
  end
end

--- The code with a space for each byte of its comments, so that all else keeps its place.
---@param text string
---@param is_lua boolean
---@return string
local function without_comments(text, is_lua)
  local comments = is_lua and { "^%-%-%[(=*)%[.-%]%1%]", "^%-%-[^\n]*" }
    or { "^/%*.-%*/", "^//[^\n]*" }
  local quote, next_at = nil, 1
  local pieces, copied = {}, 0
  for at, char in matches(text, "([-/\"'\\\n])") do
    if at >= next_at then
      local _, last = text:find(comments[1], at)
      last = last or select(2, text:find(comments[2], at))
      if char == "\\" then
        next_at = at + 2
      elseif quote then
        quote = char ~= quote and char ~= "\n" and quote or nil
      elseif last then
        pieces[#pieces + 1] = text:sub(copied + 1, at - 1) .. text:sub(at, last):gsub("[^\n]", " ")
        copied, next_at = last, last + 1
      else
        quote = char:match "[\"']"
      end
    end
  end
  return table.concat(pieces) .. text:sub(copied + 1)
end

---@return layers.Source[]
local function read_sources()
  local sources = {}
  local pattern = [['.*\.\([ch]\|[ch]pp\|inc\|lua\)']]
  local pipe <close> = assert(io.popen("find runtime bindings -type f -regex " .. pattern))
  for path in pipe:lines() do
    local file <close> = assert(io.open(path, "rb"))
    sources[#sources + 1] = {
      path = path,
      folder = path:match "(.*)/",
      module = path:match "(.*)%.",
      code = without_comments(file:read "a", path:find "%.lua$" ~= nil),
    }
  end
  return sources
end

---@param path string
---@return string
local function normalize(path)
  local names = {}
  for name in path:gmatch "[^/]+" do
    if name == ".." then
      names[math.max(#names, 1)] = nil
    elseif name ~= "." then
      names[#names + 1] = name
    end
  end
  return table.concat(names, "/")
end

---@param sources layers.Source[]
---@return layers.Include[]
local function find_includes(sources)
  local by_path, includes = {}, {}
  for _, source in ipairs(sources) do
    by_path[source.path] = source
  end
  for _, source in ipairs(sources) do
    for position, name in matches(source.code, '#%s*include%s*["<]([^">\n]+)') do
      local target = by_path[normalize(source.folder .. "/" .. name)] or by_path[normalize(name)]
      if target then
        includes[#includes + 1] = { from = source, to = target, position = position }
      end
    end
  end
  return includes
end

---@type {path: string, line: integer, message: string}[]
local breaches = {}

---@param source layers.Source
---@param position integer
---@param message string A format for the other arguments.
---@param ... string
local function refuse(source, position, message, ...)
  local _, newlines = source.code:sub(1, position - 1):gsub("\n", "")
  breaches[#breaches + 1] =
    { path = source.path, line = newlines + 1, message = message:format(...) }
end

--- The shortest way through the graph, as "start -> ... -> goal", if there is one.
---@param edges table<string, string[]>
---@param start string
---@param goal string
---@return string?
local function find_route(edges, start, goal)
  local routes, queue = { [start] = start }, { start }
  for _, node in ipairs(queue) do
    for _, target in ipairs(edges[node] or {}) do
      if not routes[target] then
        routes[target], queue[#queue + 1] = routes[node] .. " -> " .. target, target
      end
    end
  end
  return routes[goal]
end

--- Refuses each include that lies on a circle, and returns the others.
---@param includes layers.Include[]
---@param unit "module"|"folder"
---@return layers.Include[]
local function check_circles(includes, unit)
  local edges, others = {}, {}
  for _, include in ipairs(includes) do
    local from = include.from[unit]
    edges[from] = edges[from] or {}
    table.insert(edges[from], include.to[unit])
  end
  for _, include in ipairs(includes) do
    local from, to = include.from[unit], include.to[unit]
    local route = from ~= to and find_route(edges, to, from)
    if route then
      refuse(include.from, include.position, "a circle of %ss: %s -> %s", unit, from, route)
    else
      others[#others + 1] = include
    end
  end
  return others
end

---@param includes layers.Include[]
local function check_includes(includes)
  local allowed = {}
  for _, include in ipairs(includes) do
    local from, to = include.from, include.to
    local level = level_of[to.path == PUBLIC_HEADER and "bindings/core" or to.folder]
    if (level or 0) > (level_of[from.folder] or math.huge) then
      refuse(from, include.position, "includes %s, which is in a higher layer", to.path)
    elseif from.path == PUBLIC_HEADER then
      refuse(from, include.position, "the public header must stand alone")
    elseif to.path ~= PUBLIC_HEADER then
      allowed[#allowed + 1] = include
    end
  end
  check_circles(check_circles(allowed, "module"), "folder")
end

--- A Loop is known by its name: `loop`, or what the bindings declare as `Loop *`, or a function
--- that returns one.
---@param sources layers.Source[]
---@return table<string, boolean>
local function find_loop_names(sources)
  local names = { loop = true, loop_of = true, loop_find = true }
  for _, source in ipairs(sources) do
    for name, call in source.code:gmatch "%f[%w_]Loop%s*%*%s*([%w_]+)(%(?)" do
      if call == "(" or source.path:find "^bindings/" then names[name] = true end
    end
  end
  return names
end

--- `loop->x`, `loop_of(L)->x`, `(loop)->x` and `(*loop).x`, but not `f(loop)->x`.
local FIELD_READS = {
  "%f[%w_]([%w_]+)%s*%->",
  "%f[%w_]([%w_]+)%s*%b()%s*%->",
  "[^%w_]%(%*?([%w_]+)%)[-.][>%a]",
  "[^%w_]%(%*?([%w_]+)%b()%)[-.][>%a]",
}

---@param source layers.Source
---@param is_loop table<string, boolean>
local function check_loop_fields(source, is_loop)
  for _, pattern in ipairs(FIELD_READS) do
    for position, name in matches(source.code, pattern) do
      if is_loop[name] then
        refuse(source, position, "reads a field of Loop: use a function of the scheduler")
      end
    end
  end
end

---@param source layers.Source
local function check_confined_names(source)
  if source.path ~= HOOK_OWNER then
    for position in matches(source.code, "%f[%w_](lua_sethook)%f[^%w_]") do
      refuse(source, position, "only %s may call lua_sethook", HOOK_OWNER)
    end
  end
  if source.folder == PLATFORM then return end
  for _, pattern in ipairs(LINUX_ONLY) do
    for position, name in matches(source.code, pattern) do
      refuse(source, position, "%s is particular to Linux, so it belongs in %s", name, PLATFORM)
    end
  end
end

local sources = read_sources()
assert(#sources > 0, "there are no sources here: run this from the root")

local loop_names = find_loop_names(sources)
for _, source in ipairs(sources) do
  if not level_of[source.folder] then
    refuse(source, 1, "%s is no layer: give it a place in scripts/layers.lua", source.folder)
  end
  if source.path:find "^bindings/" then check_loop_fields(source, loop_names) end
  check_confined_names(source)
end
check_includes(find_includes(sources))

table.sort(breaches, function(a, b)
  if a.path ~= b.path then return a.path < b.path end
  return a.line < b.line
end)

local is_wanted, passed = {}, true
for _, path in ipairs(arg) do
  is_wanted[path] = true
end
for _, breach in ipairs(breaches) do
  if #arg == 0 or is_wanted[breach.path] then
    print(("%s:%d: %s"):format(breach.path, breach.line, breach.message))
    passed = false
  end
end
os.exit(passed)
