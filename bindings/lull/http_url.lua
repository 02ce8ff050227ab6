--- URLs, as the HTTP client reads them and as its messages show them.
local import = ...

local urls = {}

--- Percent-encodes the bytes of `text` that match `class`.
---@param text string
---@param class string
---@return string
local function encode(text, class)
  return (text:gsub(class, function(byte)
    return ("%%%02X"):format(byte:byte())
  end))
end

urls.encode = encode

--- As they are, "." and ".." would not be segments of a path, but steps along it.
---@param text string
---@return string
function urls.escape(text)
  return encode(text, (text == "." or text == "..") and "." or "[^A-Za-z0-9._~-]")
end

--- A user's name this long is taken for a token.
local TOKEN_LENGTH = 20

--- Hides the password, or the name if that is itself the secret. A `/`, `?` or `#` that was not
--- escaped makes a password look like the end of the host, so unless the host is plainly one, all
--- up to the last `@` counts.
---@param url string
---@return string
local function hide_credentials(url)
  local scheme = url:match "^[^/:@]*:?//+" or url:match "^%s*[Hh][Tt][Tt][Pp][Ss]?:/?" or ""
  local credentials, rest = url:match("^(.*)(@.*)", #scheme + 1)
  if not credentials or url:find "^mailto:" then return url end
  local authority = url:match("^[^/?#]*", #scheme + 1)
  local port = authority:gsub("^%[.*%]", ""):match ":(.*)"
  if not authority:find "@" and (not port or port:find "^%d+$") then return url end
  local name = credentials:match "^([^:]*):."
  return scheme .. (name and #name < TOKEN_LENGTH and name .. ":***" or "***") .. rest
end

local secret_words = { "token", "key", "secret", "pass", "pwd", "sig", "auth", "credential", "jwt" }

---@param name string of a parameter, with what comes before and after it
---@return string?
local function hide_parameter(name)
  for _, word in ipairs(secret_words) do
    if name:lower():find(word, 1, true) then return name .. "***" end
  end
end

--- A URL as messages show it: on one line, and without its secrets.
---@param url string
---@return string
function urls.shown(url)
  return encode(hide_credentials(url):gsub("([?&#][^?&#=]*=)[^&#]*", hide_parameter), "%c")
end

--- Without the white space at its ends, which a link or a line of a file may well have.
local function trimmed(text)
  local first = text:find "[^ \t\r\n]"
  return first and text:match("^.*[^ \t\r\n]", first) or ""
end

--- Newer versions of libcurl take `%2E%2E` for `..`, so an escaped dot is escaped once more while
--- libcurl has the URL.
local function protect_dots(path)
  return (path:gsub("%%2([5Ee])", "%%252%1"))
end

local function restore_dots(path)
  return (path:gsub("%%252([5Ee])", "%%2%1"))
end

--- Applies `change` to what follows the authority.
---@param url string
---@param change fun(path: string): string
---@return string
local function change_path(url, change)
  if not url:find("%2", 1, true) then return url end
  local authority = url:match "^%a*:?//[^/?]*" or ""
  return authority .. change(url:sub(#authority + 1))
end

--- Gives the absolute URL that `reference` stands for, without its fragment, and its origin; or a
--- failure.
---@param base string? a URL that came from here
---@param reference string
---@return string? url
---@return string origin_or_message
---@return string? code
function urls.locate(base, reference)
  local text = trimmed(reference):match "^[^#]*"
  local scheme = text:match "^(%a[%w+.-]*):"
  if scheme and not scheme:lower():find "^https?$" or not (scheme or base) then
    local message = ": only http:// and https:// URLs are supported"
    return nil, urls.shown(reference) .. message, "EPROTONOSUPPORT"
  end
  if text:find "%c" then
    return nil, urls.shown(reference) .. ": the URL has a control character in it", "EINVAL"
  end
  local authority = text:match(scheme and "^%a+://[^/?]*" or "^//[^/?]*") or ""
  text = authority .. encode(text:sub(#authority + 1), "[ \128-\255]")
  if base and text == "" then text = base end
  if base and text:find "^%?" then text = base:match "^[^?]*" .. text end
  local url, origin, code = import("native.http_client").resolve(
    base and change_path(base, protect_dots),
    change_path(text, protect_dots)
  )
  if not url then return nil, ("%s: %s"):format(urls.shown(reference), origin), code or "EINVAL" end
  return change_path(url, restore_dots), origin:lower()
end

--- Gives `url` the user and password of `previous`, unless it has its own. Both came from `locate`.
---@param url string
---@param previous string
---@return string
function urls.inherit_credentials(url, previous)
  local credentials = previous:match "^%a+://([^/?@]*@)"
  if not credentials or url:find "^%a+://[^/?@]*@" then return url end
  local scheme, rest = url:match "^(%a+://)(.*)"
  return scheme .. credentials .. rest
end

--- Encodes a form or a query, in the order of the names. A list gives a pair for each value.
---@param fields table
---@return string? text
---@return string? fault
function urls.encode_fields(fields)
  local names, encoded = {}, {}
  for name in pairs(fields) do
    if type(name) ~= "string" then return nil, "a name must be a string, got " .. type(name) end
    names[#names + 1] = name
  end
  table.sort(names)
  for _, name in ipairs(names) do
    local values = type(fields[name]) == "table" and fields[name] or { fields[name] }
    local count = 0
    for _ in pairs(values) do
      count = count + 1
      local kind = type(values[count])
      if kind ~= "string" and kind ~= "number" and kind ~= "boolean" then
        return nil, ("'%s' must be a string, a number, a boolean or a list of those"):format(name)
      end
      encoded[#encoded + 1] = urls.escape(name) .. "=" .. urls.escape(tostring(values[count]))
    end
  end
  return table.concat(encoded, "&")
end

--- Adds to the query of a URL that came from `locate`.
---@param url string
---@param query string
---@return string
function urls.add_query(url, query)
  if query == "" then return url end
  if not url:find("?", 1, true) then return url .. "?" .. query end
  return url .. (url:find "[?&]$" and "" or "&") .. query
end

return urls
