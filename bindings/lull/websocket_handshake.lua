--- The opening handshake of a WebSocket (RFC 6455, section 4), on arguments that have been checked.
local import = ...
local native = import "native.websocket"
local urls = import "http_url"

local handshake = {}

local VERSION = "13"
local KEY_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
local KEY_PATTERN = "^" .. ("[A-Za-z0-9+/]"):rep(22) .. "==$"

--- The most bytes of a server's status line and headers.
local HEAD_LIMIT = 64 * 1024

local DEFAULT_PORTS = { ws = 80, wss = 443, http = 80, https = 443 }

--- The headers of a request that a user may not give.
handshake.OWN_HEADERS = {
  ["connection"] = true,
  ["content-length"] = true,
  ["sec-websocket-extensions"] = true,
  ["sec-websocket-key"] = true,
  ["sec-websocket-protocol"] = true,
  ["sec-websocket-version"] = true,
  ["transfer-encoding"] = true,
  ["upgrade"] = true,
}

--- Whether a header that is a list, such as "keep-alive, Upgrade", holds `word`.
---@param list string?
---@param word string
---@return boolean
local function lists(list, word)
  if list == word or not list then return list == word end
  return ("," .. list:gsub("[ \t]", ",") .. ","):find("," .. word .. ",", 1, true) ~= nil
end

---@param text string?
---@return string
local function lower(text)
  return (text or ""):lower()
end

-- The client.

---@class lull.websocket.Place
---@field url string As messages show it: without the query, which may hold a secret.
---@field is_secure boolean
---@field host string
---@field port integer
---@field authority string
---@field target string

---@param url string
---@return lull.websocket.Place? place, string? message, string? code
function handshake.parse_url(url)
  local shown = urls.shown(url):match "^[^?#]*"
  local scheme, authority, target = url:match "^(%a+)://([^/?#]*)([^#]*)"
  scheme = lower(scheme)
  if scheme ~= "ws" and scheme ~= "wss" then
    return nil, shown .. ": only ws:// and wss:// URLs are supported", "EPROTONOSUPPORT"
  elseif url:find "[\0-\31\127]" then
    return nil, shown .. ": the URL has a control character in it", "EINVAL"
  elseif authority:find "@" then
    return nil, shown .. ": give a user and password in the header 'authorization'", "EINVAL"
  end
  local host, rest = authority:match "^%[([%x:.]+)%](.*)$"
  if not host then
    host, rest = authority:match "^([A-Za-z0-9._-]*)(.*)$"
  end
  local port = rest == "" and DEFAULT_PORTS[scheme] or tonumber(rest:match "^:(%d+)$" or "")
  if host == "" or not port or port > 65535 then
    return nil, shown .. ": the URL has no valid host and port", "EINVAL"
  end
  return {
    url = shown,
    is_secure = scheme == "wss",
    host = host,
    port = port,
    authority = authority,
    target = (target:find "^/" and "" or "/") .. urls.encode(target, "[ \128-\255]"),
  }
end

--- The headers are in order of their names, so that a simulated run repeats.
---@param place lull.websocket.Place
---@param key string
---@param headers table<string, string[]>
---@param protocols string[]
---@return string
local function format_request(place, key, headers, protocols)
  headers.host = headers.host or { place.authority }
  headers.upgrade, headers.connection = { "websocket" }, { "Upgrade" }
  headers["sec-websocket-key"], headers["sec-websocket-version"] = { key }, { VERSION }
  if protocols[1] then headers["sec-websocket-protocol"] = { table.concat(protocols, ", ") } end
  local names, lines = {}, { ("GET %s HTTP/1.1"):format(place.target) }
  for name in next, headers do
    names[#names + 1] = name
  end
  table.sort(names)
  for _, name in ipairs(names) do
    for _, value in ipairs(headers[name]) do
      lines[#lines + 1] = name .. ": " .. value
    end
  end
  return table.concat(lines, "\r\n") .. "\r\n\r\n"
end

--- Reads the answer up to its empty line, and gives its headers if its status is 101.
---@param stream lull.Stream
---@return table<string, string>? headers, string? cause, string? code
local function read_answer(stream)
  local room, headers = HEAD_LIMIT, nil
  while true do
    local line, message, code = stream:read_line(room)
    room = room - (line and #line + 2 or 0)
    if code == "EMSGSIZE" or room < 0 then
      return nil, ("the answer's headers are longer than %d bytes"):format(HEAD_LIMIT), "EMSGSIZE"
    elseif not line then
      return nil, message, code
    elseif not headers then
      local status = line:match "^HTTP/1%.[01] (%d%d%d)%f[ \0]"
      if not status then return nil, "the answer is not HTTP", "EPROTO" end
      if status ~= "101" then return nil, "the server answered with status " .. status, "EPROTO" end
      headers = {}
    elseif line == "" then
      return headers
    else
      local name, value = line:match "^([^ \t:]+):[ \t]*(.*)$"
      if not name then return nil, "the answer has a malformed header", "EPROTO" end
      name, value = name:lower(), value:match "^.*[^ \t]" or ""
      headers[name] = headers[name] and headers[name] .. ", " .. value or value
    end
  end
end

---@param headers table<string, string>
---@param key string
---@param protocols string[]
---@return string? fault
local function fault_in_answer(headers, key, protocols)
  local protocol = headers["sec-websocket-protocol"]
  if lower(headers.upgrade) ~= "websocket" or not lists(lower(headers.connection), "upgrade") then
    return "the server did not upgrade to WebSocket"
  elseif headers["sec-websocket-accept"] ~= native.digest(key .. KEY_SUFFIX) then
    return "the server's sec-websocket-accept is wrong"
  elseif (headers["sec-websocket-extensions"] or "") ~= "" then
    return "the server chose an extension that was not offered"
  elseif protocol and (protocol:find "," or not lists(table.concat(protocols, ","), protocol)) then
    return "the server chose a protocol that was not offered"
  end
end

--- Does the client's part. Gives the protocol that the server chose, or false if it chose none.
---@param stream lull.Stream
---@param place lull.websocket.Place
---@param headers table<string, string[]>
---@param protocols string[]
---@return string|false|nil protocol, string? message, string? code
function handshake.ask(stream, place, headers, protocols)
  local key, answer = native.new_key(), nil
  local sent, cause, code = stream:write(format_request(place, key, headers, protocols))
  if sent then
    answer, cause, code = read_answer(stream)
  end
  if answer then
    cause, code = fault_in_answer(answer, key, protocols), "EPROTO"
    if not cause then return answer["sec-websocket-protocol"] or false end
  end
  return nil, ("%s: the WebSocket handshake failed: %s"):format(place.url, cause), code
end

-- The server.

--- Whether a page of `origin` may connect. Only browsers send one.
---@param origin string?
---@param host string
---@param origins string[]
---@return boolean
local function is_allowed(origin, host, origins)
  if not origin then return true end
  origin = origin:lower()
  for _, allowed in ipairs(origins) do
    if allowed == "*" or allowed:lower() == origin then return true end
  end
  local scheme, authority = origin:match "^(%a+)://(.+)$"
  if not DEFAULT_PORTS[scheme] then return false end
  local port = ":" .. DEFAULT_PORTS[scheme]
  return authority == host or authority .. port == host or authority == host .. port
end

---@param status integer
---@param reason string
---@return integer status, string body, table<string, string> headers
local function refusal(status, reason)
  local headers = { ["content-type"] = "text/plain" }
  if status == 426 then
    headers.upgrade, headers["sec-websocket-version"] = "websocket", VERSION
  end
  return status, reason .. "\n", headers
end

--- Does the server's part. Gives a response: 101 without a body, or a refusal.
---@param request lull.http.Request
---@param origins string[]
---@param protocols string[]
---@return integer status, string? body, table<string, string> headers
function handshake.answer(request, origins, protocols)
  local asked = request.headers
  local key = asked["sec-websocket-key"] or ""
  if not lists(lower(asked.upgrade), "websocket") then
    return refusal(426, "this is a WebSocket, and the request is not for one")
  elseif request.method ~= "GET" then
    return refusal(400, "a WebSocket's request must be a GET")
  elseif not lists(lower(asked.connection), "upgrade") then
    return refusal(400, "the header 'connection' must hold 'Upgrade'")
  elseif asked["transfer-encoding"] or tonumber(asked["content-length"] or "0") ~= 0 then
    return refusal(400, "a WebSocket's request must have no body")
  elseif asked["sec-websocket-version"] ~= VERSION then
    return refusal(426, "the header 'sec-websocket-version' must be " .. VERSION)
  elseif not key:find(KEY_PATTERN) then
    return refusal(400, "the header 'sec-websocket-key' must be 16 bytes in base64")
  elseif not is_allowed(asked.origin, lower(asked.host), origins) then
    return refusal(403, "this origin may not connect")
  end
  local headers = { upgrade = "websocket", connection = "Upgrade" }
  headers["sec-websocket-accept"] = native.digest(key .. KEY_SUFFIX)
  for _, protocol in ipairs(protocols) do
    if lists(asked["sec-websocket-protocol"], protocol) then
      headers["sec-websocket-protocol"] = protocol
      break
    end
  end
  return 101, nil, headers
end

return handshake
