--- One request and its response. Redirects are http_client.lua's.
local import = ...
local lull = import "lull"
local urls = import "http_url"

--- A request whose options have been checked. A redirect changes the first five fields.
---@class lull.http.Outgoing
---@field url string
---@field method string
---@field headers table
---@field body (string|lull.Stream|function)?
---@field length integer? of a body that is no string
---@field query string?
---@field timeout number?
---@field connect_timeout number?
---@field redirects integer
---@field max_body integer
---@field tls lull.TlsOptions
---@field unix string?
---@field jar lull.http.Jar?
---@field stream boolean?
---@field decompress boolean
---@field is_uploading boolean? the body goes on after the call, and is closed by its own task

local REDIRECTS = { [301] = true, [302] = true, [303] = true, [307] = true, [308] = true }

--- libcurl reads a string in place, and may still be at it while the response's body is read.
---@type table<lull.Stream, any>
local bodies_in_use = setmetatable({}, { __mode = "k" })

local exchange = {}

---@param status integer
---@param method string
---@return boolean
function exchange.turns_into_get(status, method)
  return status == 303 and method ~= "HEAD" or status <= 302 and method == "POST"
end

---@param request lull.http.Outgoing
---@return boolean
local function is_streamed(request)
  return request.body ~= nil and type(request.body) ~= "string"
end

--- A body that is no string cannot be sent again.
---@param request lull.http.Outgoing
---@param status integer
---@return boolean
local function follows(request, status)
  if request.redirects == 0 or not REDIRECTS[status] then return false end
  return not is_streamed(request) or exchange.turns_into_get(status, request.method)
end

--- Contexts of TLS, by the versions of the files that they were made from. lull.net decides how
--- long one is kept.
---@type table<string, userdata>
local contexts = setmetatable({}, { __mode = "v" })

---@param path string?
---@return string?
local function version_of(path)
  if not path or path == "" then return "" end
  return (import("native.http_client").version(path))
end

--- The context of lull.net, which reads the files at every call. That would cost more than a
--- request on an open connection, so it is asked only when one of them has changed.
---@param tls lull.TlsOptions
---@return userdata? context, string? message, string? code
local function tls_settings(tls)
  local ca = version_of(tls.ca or os.getenv "SSL_CERT_FILE")
  local cert, key = version_of(tls.cert), version_of(tls.key)
  local folders = tls.ca and "" or ":" .. (os.getenv "SSL_CERT_DIR" or "")
  local name = ca and cert and key and string.pack("s1s1s1z", ca, cert, key, folders)
  if contexts[name] then return contexts[name] end
  local context, message, code = import("tls").client(tls)
  if name then contexts[name] = context end
  return context, message, code
end

--- Gives the host's addresses as libcurl takes them.
---@param host string
---@param seconds number?
---@return string?, string?, string?
local function look_up(host, seconds)
  local resolve = import("net").resolve
  local in_time, addresses, message, code = lull.within(seconds or math.huge, resolve, host)
  if not in_time then return nil, "timed out while connecting", "ETIMEDOUT" end
  if not addresses then return nil, message, code end
  for index, address in ipairs(addresses) do
    if address:find ":" then addresses[index] = "[" .. address:match "^[^%%]*" .. "]" end
  end
  return table.concat(addresses, ",")
end

--- In a simulation libcurl cannot connect by itself, and is given a stream in place of addresses.
---@param path string?
---@param host string
---@param port string
---@param seconds number?
---@return lull.Stream?, string?, string?
local function connect(path, host, port, seconds)
  local net = import "net"
  local in_time, stream, message, code = lull.within(seconds or math.huge, function()
    if path then return net.connect_unix(path) end
    return net.connect(host:match "^%[(.*)%]$" or host, tonumber(port))
  end)
  if not in_time then return nil, "timed out while connecting", "ETIMEDOUT" end
  return stream, message, code
end

--- Gives the response and, if it is a redirect to follow, its location; or false and a host to look
--- up; or nil, a reason and a code.
---@param request lull.http.Outgoing
---@param transfer any
---@param upload lull.http.Upload?
---@return table|false|nil, string?, string?
local function receive(request, transfer, upload)
  local response, location, code = transfer:head()
  if not response or location and follows(request, response.status) then
    return response, location, code
  end
  local body, reason
  if request.stream then
    body, reason, code =
      transfer:reader(request.max_body, request.decompress, urls.shown(request.url))
  else
    body, reason, code = transfer:body(request.max_body, request.decompress)
  end
  if not body then return nil, reason, code end
  if request.stream then
    bodies_in_use[body] = type(request.body) == "string" and request.body or nil
    request.is_uploading = upload and not upload.raised and upload:detach()
  end
  response.body = body
  return response
end

--- As `receive`, while another task sends the body. The source is not touched before there is a
--- connection, since a lookup starts the request anew.
---@param request lull.http.Outgoing
---@param transfer any
---@return table|false|nil, string?, string?
local function send_and_receive(request, transfer)
  local _ <close> = lull.defer(function()
    if not request.is_uploading then transfer:close() end
  end)
  local result, reason, code = transfer:connection()
  if not result then return result, reason, code end
  local upload <close> =
    import("http_upload").start(transfer, request.body, urls.shown(request.url))
  result, reason, code = receive(request, transfer, upload)
  upload:raise()
  return result, reason, code
end

---@param request lull.http.Outgoing
---@param settings userdata? of TLS
---@param addresses (string|lull.Stream)?
---@param seconds number? that are left for connecting
---@return table|false|nil, string?, string?
local function attempt(request, settings, addresses, seconds)
  local transfer, reason, code = import("native.http_client").start(
    request.url,
    request.method,
    request.headers,
    is_streamed(request) or request.body,
    request.length,
    settings,
    request.unix,
    request.jar,
    request.decompress,
    addresses,
    seconds
  )
  if not transfer then return nil, reason, code end
  if is_streamed(request) then return send_and_receive(request, transfer) end
  local _ <close> = transfer
  return receive(request, transfer)
end

--- Gives the response and, if it is a redirect to follow, its location; or a failure.
---@param request lull.http.Outgoing
---@return table? response, string? location_or_message, string? code
function exchange.run(request)
  local settings, addresses, result, text, code
  if request.url:find "^https" then
    settings, text, code = tls_settings(request.tls)
    if not settings then return nil, text, code end
  end
  local seconds = request.connect_timeout
  local deadline = seconds and lull.now() + seconds
  result, text, code = attempt(request, settings, nil, seconds)
  if result == false then
    ---@cast text string
    ---@cast code string
    if import("native.sim").serial() then
      addresses, text, code = connect(request.unix, text, code, seconds)
    else
      addresses, text, code = look_up(text, seconds)
    end
    local _ <close> = type(addresses) == "userdata" and addresses or nil
    if addresses then
      result, text, code = attempt(request, settings, addresses, deadline and deadline - lull.now())
    end
  end
  if type(result) == "table" then return result, text end
  return nil, urls.shown(request.url) .. ": " .. text, code
end

return exchange
