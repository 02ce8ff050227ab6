--- The HTTP client above a single exchange: redirects, the timeout and the response's methods.
local import = ...
local check = import "check"
local exchange = import "http_exchange"
local lull = import "lull"
local urls = import "http_url"

local client = {}

--- The most of a streamed body that `json` reads.
local MAX_JSON = 256 * 1024 * 1024

--- `__uncopied` lets a response go to a worker, as a plain table.
local Response = { __uncopied = true }
Response.__index = Response

function Response:json()
  check.argument("json", 1, self, "table")
  if type(self.body) == "string" then return import("json").decode(self.body) end
  local body <close> = self.body
  local text, message, code = body:read_all(MAX_JSON)
  if not text then return nil, message, code end
  return import("json").decode(text)
end

function Response:__close()
  if getmetatable(self.body) == "lull.Stream" then self.body:abort() end
end

local function without(headers, is_dropped)
  local kept = {}
  for name, value in next, headers do
    if not is_dropped(name:lower(), value) then kept[name] = value end
  end
  return kept
end

local function describes_body(name)
  return name:find "^content%-"
end

-- Any other header may hold a secret, as `x-api-key` does.
local harmless = {
  ["accept"] = true,
  ["accept-encoding"] = true,
  ["accept-language"] = true,
  ["cache-control"] = true,
  ["range"] = true,
  ["user-agent"] = true,
}

local function belongs_to_origin(name, value)
  return value and not harmless[name] and not describes_body(name)
end

---@param request lull.http.Outgoing
---@return lull.http.Response?, string?, string?
local function follow(request)
  local first_url = request.url
  local url, origin, code = urls.locate(nil, first_url)
  if not url then return nil, origin, code end
  if request.query then url = urls.add_query(url, request.query) end
  for _ = 0, request.redirects do
    request.url = url
    local response, location
    response, location, code = exchange.run(request)
    if not response then return nil, location, code end
    if not location then
      response.url = url
      return setmetatable(response, Response)
    end

    local next_url, next_origin, why = urls.locate(url, location)
    if not next_url then
      return nil, ("%s: refused a redirect to %s"):format(urls.shown(url), next_origin), why
    end
    if next_origin == origin then
      next_url = urls.inherit_credentials(next_url, url)
    else
      request.headers = without(request.headers, belongs_to_origin)
    end
    if exchange.turns_into_get(response.status, request.method) then
      request.method, request.body = "GET", nil
      request.headers = without(request.headers, describes_body)
    end
    url, origin = next_url, next_origin
  end
  local message = ("%s: more than %d redirects"):format(urls.shown(first_url), request.redirects)
  return nil, message, "ELOOP"
end

---@param request lull.http.Outgoing
---@return lull.http.Response?, string?, string?
local function follow_in_time(request)
  if not request.timeout then return follow(request) end
  local url = request.url
  local in_time, response, message, code = lull.within(request.timeout, follow, request)
  if response then return response end
  if in_time then return nil, message, code end
  return nil, ("%s: timed out after %g s"):format(urls.shown(url), request.timeout), "ETIMEDOUT"
end

--- A body that is a Stream is closed however the request ends.
---@param request lull.http.Outgoing
---@return lull.http.Response?, string?, string?
function client.fetch(request)
  local source = request.body --[[@as lull.Stream]]
  if getmetatable(source) ~= "lull.Stream" then return follow_in_time(request) end
  local _ <close> = lull.defer(function()
    if not request.is_uploading then source:close() end
  end)
  return follow_in_time(request)
end

return client
