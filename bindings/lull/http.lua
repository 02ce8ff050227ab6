--- lull.http: the client's calls, joined by the server's.
local import = ...
local check = import "check"
local client = import "http_client"
local options_of = import "http_options"
local urls = import "http_url"

local http = {}

function http.get(url, options)
  check.argument("get", 1, url, "string")
  options = check.options("get", 2, options, options_of.get)
  return client.fetch(options_of.outgoing("get", 2, options, "GET", url))
end

function http.post(url, body, options)
  check.argument("post", 1, url, "string")
  options = check.options("post", 3, options, options_of.post)
  if not options_of.is_body(body) and (body ~= nil or not (options.json or options.form)) then
    check.argument("post", 2, body, "string")
  end
  return client.fetch(options_of.outgoing("post", 3, options, "POST", url, body))
end

local expects_body = { POST = true, PUT = true, PATCH = true }

function http.request(options)
  check.argument("request", 1, options, "table")
  check.options("request", 1, options, options_of.request)
  if not options.url then check.refuse("request", 1, "option 'url' is missing") end
  local body = options.body
  if body and not options_of.is_body(body) then
    local found = check.type_name(body)
    check.refuse("request", 1, "option 'body': string, Stream or function expected, got %s", found)
  end
  local has_body = body or options.json or options.form
  local method = (options.method or (has_body and "POST" or "GET")):upper()
  if not method:find "^[%w!#$%%&'*+.^_`|~-]+$" then
    check.refuse("request", 1, "%q is not a valid method", method)
  end
  if method == "HEAD" and has_body then check.refuse("request", 1, "HEAD takes no body") end
  if not has_body and expects_body[method] then body = "" end
  return client.fetch(options_of.outgoing("request", 1, options, method, options.url, body))
end

function http.jar()
  return import("native.http_client").jar()
end

function http.resolve_url(base, reference)
  check.argument("resolve_url", 1, base, "string")
  check.argument("resolve_url", 2, reference, "string")
  local url, message, code = urls.locate(nil, base)
  if url then
    url, message, code = urls.locate(url, reference)
  end
  if url then return url end
  return nil, message, code
end

function http.escape(text)
  check.argument("escape", 1, text, "string or number")
  return urls.escape(tostring(text))
end

for name, fn in pairs(import "http_server") do
  http[name] = fn
end

return http
