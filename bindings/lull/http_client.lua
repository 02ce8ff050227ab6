--- The HTTP client above a single exchange: URLs, redirects and the timeout.
local import = ...
local lull = import "lull"

---@class lull.http.Outgoing
---@field headers table
---@field timeout number?
---@field ca string?
---@field redirects integer
---@field max_body integer

local client = {}

--- Percent-encodes the bytes of `text` that match `class`.
---@param text string
---@param class string
---@return string
function client.encode(text, class)
  return (text:gsub(class, function(byte)
    return ("%%%02X"):format(byte:byte())
  end))
end

--- A URL as messages show it: on one line, and without its password.
local function shown(url)
  return client.encode(url:gsub("^([^/]*//[^/?#:]*):[^/?#]*@", "%1:***@"), "%c")
end

--- Without the white space at its ends, which a link or a line of a file may well have.
local function trimmed(text)
  local first = text:find "[^ \t\r\n]"
  return first and text:match("^.*[^ \t\r\n]", first) or ""
end

--- Gives the absolute URL that `reference` stands for, without its fragment, and its origin; or a
--- failure.
---@param base string? a URL that came from here
---@param reference string
---@return string? url
---@return string origin_or_message
---@return string? code
function client.locate(base, reference)
  local text = trimmed(reference):match "^[^#]*"
  local scheme = text:match "^(%a[%w+.-]*):"
  if scheme and not scheme:lower():find "^https?$" or not (scheme or base) then
    local message = ("%s: only http:// and https:// URLs are supported"):format(shown(reference))
    return nil, message, "EPROTONOSUPPORT"
  end
  if text:find "%c" then
    return nil, shown(reference) .. ": the URL has a control character in it", "EINVAL"
  end
  local authority = text:match(scheme and "^%a+://[^/?]*" or "^//[^/?]*") or ""
  text = authority .. client.encode(text:sub(#authority + 1), "[ \128-\255]")
  if base and text == "" then text = base end
  if base and text:find "^%?" then text = base:match "^[^?]*" .. text end
  local url, origin = import("native.http_client").resolve(base, text)
  if not url then return nil, ("%s: %s"):format(shown(reference), origin), "EINVAL" end
  return url, origin:lower()
end

local function without(headers, is_dropped)
  local kept = {}
  for name, value in next, headers do
    if not is_dropped(name:lower()) then kept[name] = value end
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

local function belongs_to_origin(name)
  return not harmless[name] and not describes_body(name)
end

local function turns_into_get(status, method)
  return status == 303 and method ~= "HEAD" or status <= 302 and method == "POST"
end

local function follow(request, method, first_url, body)
  local exchange = import("native.http_client").request
  local headers, follows = request.headers, request.redirects > 0
  local url, origin, code = client.locate(nil, first_url)
  if not url then return nil, origin, code end
  for _ = 0, request.redirects do
    local response, location
    response, location, code =
      exchange(shown(url), url, method, headers, body, request.ca, request.max_body, follows)
    if not response then return nil, location, code end
    if not location then
      response.url = url
      return response
    end

    local next_url, next_origin, why = client.locate(url, location)
    if not next_url then
      return nil, ("%s: refused a redirect to %s"):format(shown(url), next_origin), why
    end
    if next_origin ~= origin then headers = without(headers, belongs_to_origin) end
    if turns_into_get(response.status, method) then
      method, body, headers = "GET", nil, without(headers, describes_body)
    end
    url, origin = next_url, next_origin
  end
  return nil, ("%s: more than %d redirects"):format(shown(first_url), request.redirects), "ELOOP"
end

---@param request lull.http.Outgoing
---@param method string
---@param url string
---@param body string?
function client.fetch(request, method, url, body)
  if not request.timeout then return follow(request, method, url, body) end
  local ok, result, message, code =
    lull.try(lull.timeout, request.timeout, follow, request, method, url, body)
  if ok and result then return result end
  if ok then return nil, message, code end
  if lull.kind(result) ~= "timeout" then error(result, 0) end
  return nil, ("%s: timed out after %g s"):format(shown(url), request.timeout), "ETIMEDOUT"
end

return client
