--- The server's half of lull.http. Each part is loaded when it is first called.
local import = ...

local http = {}

for name, module in pairs {
  serve = "http_serve",
  router = "http_router",
  files = "http_files",
  metrics = "http_metrics",
  form = "http_form",
  cookie = "http_cookies",
  cookies = "http_cookies",
  unescape = "http_text",
  parse_query = "http_text",
} do
  local fn
  http[name] = function(...)
    fn = fn or import(module)[name]
    return fn(...)
  end
end

return http
