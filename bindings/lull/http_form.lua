--- http.form: URL-encoded forms, and multipart ones as in RFC 7578.
local import = ...
local check = import "check"
local http_request = import "http_request"
local http_text = import "http_text"

local MOST_FIELDS = 10000
local LONGEST_PART_HEAD = 8 * 1024
local LONGEST_HEADS = 1024 * 1024 -- of all parts together, since they are slow to read
local MOST_PARAMETERS = 16
local LONGEST_BOUNDARY = 70

---@param reason string
---@return nil, string message, string code
local function malformed(reason)
  return nil, "the form is malformed: " .. reason, "EINVAL"
end

---@return nil, string message, string code
local function too_many_fields()
  return nil, ("the form has more than %d fields"):format(MOST_FIELDS), "EMSGSIZE"
end

---@param whose string
---@param limit integer
---@return nil, string message, string code
local function heads_too_long(whose, limit)
  local message = "the headers of %s of the form are longer than %d bytes"
  return nil, message:format(whose, limit), "EMSGSIZE"
end

-- The parameters of a header, as in `form-data; name="a"`

--- Reads the quoted text whose first character is at `start`. A backslash escapes only a quote or a
--- backslash, since browsers leave those of a Windows path as they are.
---@param text string
---@param start integer
---@return string? value, integer? after
local function read_quoted(text, start)
  local stop = text:find('["\\]', start)
  while stop and text:sub(stop, stop) == "\\" do
    stop = text:find('["\\]', stop + (text:find('^\\"[ \t]*$', stop) and 1 or 2))
  end
  if stop then return text:sub(start, stop - 1):gsub('\\(["\\])', "%1"), stop + 1 end
end

--- Splits a header's value. The first word and the names are in lower case.
---@param text string
---@return string word, table<string, string> parameters
local function split_header(text)
  local word, position = text:match "^[ \t]*([^; \t]*)()"
  local parameters = {}
  for _ = 1, MOST_PARAMETERS do
    local name, start = text:match("^[; \t]+%f[^; \t]([^=; \t]+)=()", position)
    if not name then break end
    local value
    if text:sub(start, start) == '"' then
      value, position = read_quoted(text, start + 1)
    else
      value, position = text:match("^([^; \t]*)()", start)
    end
    if not value then break end
    parameters[name:lower()] = value
  end
  return word:lower(), parameters
end

-- Multipart forms

--- Browsers escape these three in names, and nothing else.
local NAME_ESCAPES = { ["%22"] = '"', ["%0D"] = "\r", ["%0A"] = "\n" }

---@param name string?
---@return string?
local function unescape_name(name)
  return name and (name:gsub("%%%x%x", NAME_ESCAPES))
end

---@param head string its lines each begin with CRLF
---@param name string in lower case
---@return string?
local function header_of(head, name)
  local _, colon = head:lower():find("\r\n" .. name .. ":", 1, true)
  return colon and http_text.trim(head:match("^[^\r\n]*", colon + 1))
end

--- Reads the part between `start`, which is at the CRLF after a boundary, and `stop`.
---@param body string
---@param start integer
---@param stop integer at the CRLF before the next boundary
---@return lull.http.FormPart? part, string? message, string? code
local function read_part(body, start, stop)
  local blank = body:find("\r\n\r\n", start, true)
  if not blank or blank + 2 > stop then return malformed "the headers of a part have no end" end
  if blank - start > LONGEST_PART_HEAD then return heads_too_long("a part", LONGEST_PART_HEAD) end
  local head = body:sub(start, blank - 1)
  local word, parameters = split_header(header_of(head, "content-disposition") or "")
  if word ~= "form-data" or not parameters.name then return malformed "a part has no name" end
  local extended = (parameters["filename*"] or ""):match "^[Uu][Tt][Ff]%-8'[^']*'(.*)"
  return {
    name = unescape_name(parameters.name),
    filename = extended and http_text.unescape(extended) or unescape_name(parameters.filename),
    content_type = header_of(head, "content-type"),
    data = body:sub(blank + 4, stop - 1),
  }
end

---@param body string
---@param boundary string?
---@return lull.http.FormPart[]? parts, string? message, string? code
local function read_multipart(body, boundary)
  if not boundary or boundary == "" or #boundary > LONGEST_BOUNDARY then
    return malformed(("its type needs a boundary of 1 to %d bytes"):format(LONGEST_BOUNDARY))
  end
  local delimiter, parts = "\r\n--" .. boundary, {}
  local heads = 0
  local is_at_start = body:sub(1, #delimiter - 2) == delimiter:sub(3)
  local last = is_at_start and #delimiter - 2 or select(2, body:find(delimiter, 1, true))
  if not last then return malformed "its boundary is not in it" end
  while body:sub(last + 1, last + 2) ~= "--" do
    if #parts == MOST_FIELDS then return too_many_fields() end
    local start = body:match("^[ \t]*()\r\n", last + 1)
    local stop = body:find(delimiter, last + 1, true)
    if not stop then return malformed "it has no closing boundary" end
    if not start then return malformed "a boundary is followed by other text" end
    local part, message, code = read_part(body, start, stop)
    if not part then return nil, message, code end
    heads = heads + stop - start - #part.data
    if heads > LONGEST_HEADS then return heads_too_long("the parts", LONGEST_HEADS) end
    parts[#parts + 1], last = part, stop + #delimiter - 1
  end
  return parts
end

---@param body string
---@return lull.http.FormPart[]? parts, string? message, string? code
local function read_urlencoded(body)
  local parts = {}
  for name, value in http_text.query_pairs(body) do
    if #parts == MOST_FIELDS then return too_many_fields() end
    parts[#parts + 1] = { name = name, data = value }
  end
  return parts
end

local READERS = {
  ["application/x-www-form-urlencoded"] = read_urlencoded,
  ["multipart/form-data"] = read_multipart,
}

local http = {}

function http.form(request)
  check.argument("form", 1, request, "table")
  if type(request.headers) ~= "table" then check.refuse("form", 1, "request expected") end
  local media_type, parameters = split_header(request.headers["content-type"] or "")
  local read = READERS[media_type]
  if not read then return nil, "the request's content-type is not that of a form", "EINVAL" end
  local body, parts, message, code
  body, message, code = http_request.whole_body("form", request)
  if not body then return nil, message, code end
  parts, message, code = read(body, parameters.boundary)
  if not parts then return nil, message, code end
  local fields = {}
  for _, part in ipairs(parts) do
    fields[part.name] = part.filename and part or part.data
  end
  return fields, parts
end

return http
