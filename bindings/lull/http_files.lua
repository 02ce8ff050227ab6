--- http.files: the files of a folder, with the conditions and ranges of RFC 9110.
local import = ...
local check = import "check"
local fs = import "fs"
local http_text = import "http_text"
local real_path = import("native.http_files").real_path

--- A body up to this size is sent as a string, in one piece with its head.
local SMALL = 64 * 1024

local TYPES = {
  css = "text/css; charset=utf-8",
  csv = "text/csv; charset=utf-8",
  htm = "text/html; charset=utf-8",
  html = "text/html; charset=utf-8",
  js = "text/javascript; charset=utf-8",
  md = "text/markdown; charset=utf-8",
  mjs = "text/javascript; charset=utf-8",
  txt = "text/plain; charset=utf-8",
  gz = "application/gzip",
  json = "application/json",
  map = "application/json",
  pdf = "application/pdf",
  wasm = "application/wasm",
  webmanifest = "application/manifest+json",
  xml = "application/xml",
  zip = "application/zip",
  avif = "image/avif",
  gif = "image/gif",
  ico = "image/vnd.microsoft.icon",
  jpeg = "image/jpeg",
  jpg = "image/jpeg",
  png = "image/png",
  svg = "image/svg+xml",
  webp = "image/webp",
  otf = "font/otf",
  ttf = "font/ttf",
  woff = "font/woff",
  woff2 = "font/woff2",
  mp3 = "audio/mpeg",
  ogg = "audio/ogg",
  wav = "audio/wav",
  mp4 = "video/mp4",
  webm = "video/webm",
}

-- Finding the file

local ABSENT = { ENOENT = true, ENOTDIR = true, ELOOP = true, ENAMETOOLONG = true }

--- The answer to a failure of the file system. Any that a request cannot cause is raised.
---@param message string?
---@param code string?
local function refuse(message, code)
  if code == "EACCES" then return http_text.plain_response(403, "forbidden") end
  if code and not ABSENT[code] then error(message, 0) end
  return http_text.plain_response(404, "not found")
end

---@class lull.http.FoundFile
---@field name string as it was asked for
---@field path string
---@field status lull.FileStatus

--- Follows the links in `name`. Gives nothing if they lead out of `root`, which has no link in it.
---@param root string
---@param name string
---@return lull.http.FoundFile? found, string? message, string? code
local function look_up(root, name)
  local path, message, code = real_path(root .. name)
  if not path then return nil, message, code end
  if (path .. "/"):sub(1, #root) ~= root then return nil end
  local status
  status, message, code = fs.stat(path)
  return status and { name = name, path = path, status = status }, message, code
end

-- Conditions and ranges

--- Whether a header's list of tags has `etag`.
---@param list string
---@param etag string
---@param allows_weak boolean
local function lists_tag(list, etag, allows_weak)
  for weak, tag in list:gmatch '(W?/?)("[^"]*")' do
    if tag == etag and (allows_weak or weak == "") then return true end
  end
  return list == "*"
end

--- The status that the request's conditions call for, if they stop it.
---@param asked table<string, string> the request's headers
---@param headers table<string, string> the response's
---@return integer?
local function judge_conditions(asked, headers)
  local modified = http_text.date_order(headers["last-modified"]) or math.maxinteger
  if asked["if-match"] then
    if not lists_tag(asked["if-match"], headers.etag, false) then return 412 end
  elseif modified > (http_text.date_order(asked["if-unmodified-since"]) or math.maxinteger) then
    return 412
  end
  if asked["if-none-match"] then
    return lists_tag(asked["if-none-match"], headers.etag, true) and 304 or nil
  end
  return modified <= (http_text.date_order(asked["if-modified-since"]) or 0) and 304 or nil
end

--- The offsets of the first and last byte that are asked for; the first is the larger if the file
--- has none of them. Several ranges, or a malformed one, are ignored.
---@param asked table<string, string>
---@param headers table<string, string>
---@param size integer
---@return number? first, number? last
local function range_of(asked, headers, size)
  local version = asked["if-range"]
  if version and version ~= headers.etag and version ~= headers["last-modified"] then return nil end
  local from, to = (asked.range or ""):lower():match "^bytes=(%d*)%-(%d*)$"
  local first, last = tonumber(from or ""), tonumber(to or "")
  if not first then return last and math.max(size - last, 0), size - 1 end
  if last and last < first then return nil end
  return first, math.min(last or size, size - 1)
end

-- Sending

--- A body of `count` bytes of `file`, which it closes. A file that grows meanwhile does no harm.
---@param file lull.Stream
---@param count integer
---@return string|function
local function body_of(file, count)
  if count <= SMALL then
    local _ <close> = file
    return (assert(file:read_exactly(count)))
  end
  return function(out)
    local _ <close> = file
    while count > 0 do
      local data, message = file:read(count)
      if not data then return nil, message end
      if not out:write(data) then return end
      count = count - #data
    end
  end
end

---@param request lull.http.Request
---@param path string
---@param headers table<string, any>
local function send(request, path, headers)
  local file, message, code = fs.open(path)
  if not file then return refuse(message, code) end
  local size = assert(file:seek "end")
  local first, last = range_of(request.method == "GET" and request.headers or {}, headers, size)
  if first and first > last then
    file:close()
    local whole = { ["content-range"] = "bytes */" .. size }
    return http_text.plain_response(416, "the range is outside the file", whole)
  end
  local count = first and last - first + 1 or size
  headers["content-range"] = first and ("bytes %d-%d/%d"):format(first, last, size)
  headers["content-length"] = count
  if request.method == "HEAD" then
    file:close()
    return 200, nil, headers
  end
  assert(file:seek("set", first or 0))
  return first and 206 or 200, body_of(file, count), headers
end

---@param request lull.http.Request
---@param found lull.http.FoundFile
local function answer(request, found)
  local status = found.status
  local headers = {
    etag = ('"%x-%x"'):format(status.size, math.floor(status.mtime * 1e6)),
    ["last-modified"] = http_text.format_date(status.mtime),
  }
  local verdict = judge_conditions(request.headers, headers)
  if verdict then return verdict, nil, headers end
  local extension = found.name:match "%.(%w+)$" or ""
  headers["content-type"] = TYPES[extension:lower()] or "application/octet-stream"
  headers["x-content-type-options"], headers["accept-ranges"] = "nosniff", "bytes"
  return send(request, found.path, headers)
end

--- A folder's page needs the slash, for its relative links. The location is relative too, so that
--- no target can make it lead to another host.
---@param request lull.http.Request
local function redirect_to_slash(request)
  local path, query = request.target:match "^([^?#]*)([^#]*)"
  return 301, nil, { location = ("./%s/%s"):format(path:match "^.*/(.*)", query) }
end

---@param folder string
---@param request lull.http.Request
local function serve(folder, request)
  if request.method ~= "GET" and request.method ~= "HEAD" then
    return http_text.plain_response(405, "method not allowed", { allow = "GET, HEAD" })
  end
  local name = request.params and request.params.path or request.path
  if name:find "\0" or ("/" .. name .. "/"):find("/../", 1, true) then return refuse() end
  -- Looked up for each request, since a deployment may point a link at another folder.
  local root, message, code = real_path(folder)
  if not root then return refuse(message, code) end
  root = root:gsub("/?$", "/", 1)
  local found
  found, message, code = look_up(root, name)
  local is_folder = found and found.status.type == "directory"
  if is_folder then
    found, message, code = look_up(root, name .. "/index.html")
  end
  if not found or found.status.type ~= "file" then return refuse(message, code) end
  if is_folder and request.path:sub(-1) ~= "/" then return redirect_to_slash(request) end
  return answer(request, found)
end

local http = {}

function http.files(folder)
  check.argument("files", 1, folder, "string")
  if folder == "" or folder:find "\0" then check.refuse("files", 1, "%q is not a path", folder) end
  return function(request)
    return serve(folder, request)
  end
end

return http
