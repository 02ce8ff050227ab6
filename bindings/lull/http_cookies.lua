--- http.cookies and http.cookie. A value is percent-encoded where a cookie could not hold it, so
--- any text comes back as it was set.
local import = ...
local check = import "check"
local http_text = import "http_text"

local http = {}

function http.cookies(request)
  check.argument("cookies", 1, request, "table")
  if type(request.headers) ~= "table" then check.refuse("cookies", 1, "request expected") end
  local cookies = {}
  for pair in (request.headers.cookie or ""):gmatch "[^;]+" do
    local name, value = pair:match "^([^=]*)=(.*)"
    name = http_text.trim(name or "")
    if name ~= "" and not cookies[name] then
      value = http_text.trim(value)
      cookies[name] = http_text.unescape(value:match '^"(.*)"$' or value)
    end
  end
  return cookies
end

local ATTRIBUTES = {
  domain = "string",
  path = "string",
  expires = "number",
  max_age = "integer",
  same_site = "string",
  secure = "boolean",
  http_only = "boolean",
  partitioned = "boolean",
}

local SAME_SITE = { strict = "Strict", lax = "Lax", none = "None" }
local LAST_DATE = 253402300799 -- the end of the year 9999

---@param attributes table
---@param key string
---@return string?
local function text_attribute(attributes, key)
  local text = attributes[key]
  if text and text:find "[\0-\31;\127]" then
    check.refuse("cookie", 3, "option '%s' has a semicolon or a control character in it", key)
  end
  return text
end

---@param time number?
---@return string?
local function expiry(time)
  if not time then return nil end
  if time >= 0 and time <= LAST_DATE then return http_text.format_date(time) end
  check.refuse("cookie", 3, "option 'expires' must be in seconds since 1970, up to the year 9999")
end

---@param word string?
---@return string?
local function same_site(word)
  if not word or SAME_SITE[word:lower()] then return word and SAME_SITE[word:lower()] end
  check.refuse("cookie", 3, "option 'same_site' must be 'Strict', 'Lax' or 'None'")
end

---@param byte string
local function escape(byte)
  return ("%%%02X"):format(byte:byte())
end

function http.cookie(name, value, attributes)
  check.argument("cookie", 1, name, "string")
  if not http_text.is_token(name) then check.refuse("cookie", 1, "%q is not a valid name", name) end
  check.argument("cookie", 2, value, "string or number")
  attributes = check.options("cookie", 3, attributes, ATTRIBUTES)
  local parts = { name .. "=" .. tostring(value):gsub('[\0- "%%,;\\\127-\255]', escape) }
  local function add(label, setting)
    if setting then parts[#parts + 1] = setting == true and label or label .. "=" .. setting end
  end
  add("Domain", text_attribute(attributes, "domain"))
  add("Path", text_attribute(attributes, "path"))
  add("Expires", expiry(attributes.expires))
  add("Max-Age", attributes.max_age and math.tointeger(math.max(attributes.max_age, 0)))
  add("SameSite", same_site(attributes.same_site))
  add("Secure", attributes.secure)
  add("HttpOnly", attributes.http_only)
  add("Partitioned", attributes.partitioned)
  return table.concat(parts, "; ")
end

return http
