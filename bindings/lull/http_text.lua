--- The small formats of HTTP: escapes, queries, dates and plain answers.
local import = ...
local check = import "check"
local unescape = import("native.http_text").unescape

local http_text = {}

function http_text.unescape(text)
  check.argument("unescape", 1, text, "string")
  return unescape(text)
end

--- Iterates over the names and values of a query, decoded as browsers encode forms.
---@param query string
---@return fun(): string?, string?
function http_text.query_pairs(query)
  local next_pair = query:gmatch "[^&]+"
  return function()
    local pair = next_pair()
    if not pair then return nil end
    local equals = pair:find("=", 1, true) or #pair + 1
    return unescape(pair:sub(1, equals - 1), true), unescape(pair:sub(equals + 1), true)
  end
end

function http_text.parse_query(text)
  check.argument("parse_query", 1, text, "string")
  local lists = {}
  for name, value in http_text.query_pairs((text:gsub("^%?", ""))) do
    local list = lists[name] or {}
    lists[name], list[#list + 1] = list, value
  end
  return lists
end

--- Whether `text` can be a method, or the name of a header or a cookie.
---@param text string
---@return boolean
function http_text.is_token(text)
  return text:find "^[A-Za-z0-9!#$%%&'*+.^_`|~-]+$" ~= nil
end

--- Without the spaces and tabs at its ends.
---@param text string
---@return string
function http_text.trim(text)
  local first = text:find "[^ \t]"
  return first and text:match("^.*[^ \t]", first) or ""
end

-- The names that os.date gives follow the locale.
local DAYS, MONTHS = "SunMonTueWedThuFriSat", "JanFebMarAprMayJunJulAugSepOctNovDec"
local DATE = "^%a%a%a, (%d%d) (%u%l%l) (%d%d%d%d) (%d%d):(%d%d):(%d%d) GMT$"

---@param time number seconds since 1970
---@return string
function http_text.format_date(time)
  local date = os.date("!*t", math.floor(time)) --[[@as table<string, integer>]]
  local weekday = DAYS:sub(3 * date.wday - 2, 3 * date.wday)
  local month = MONTHS:sub(3 * date.month - 2, 3 * date.month)
  local clock = ("%02d:%02d:%02d"):format(date.hour, date.min, date.sec)
  return ("%s, %02d %s %04d %s GMT"):format(weekday, date.day, month, date.year, clock)
end

--- A date as `format_date` writes it, in a form that sorts by time; or nil for any other text.
---@param text string?
---@return integer?
function http_text.date_order(text)
  local day, month, year, hour, minute, second = (text or ""):match(DATE)
  local place = month and MONTHS:find(month, 1, true)
  return place and tonumber(("%s%02d%s%s%s%s"):format(year, place, day, hour, minute, second), 10)
end

--- A response that is one line of text.
---@param status integer
---@param reason string
---@param headers table?
---@return integer status, string body, table headers
function http_text.plain_response(status, reason, headers)
  headers = headers or {}
  headers["content-type"] = "text/plain"
  return status, reason .. "\n", headers
end

return http_text
