-- Crawls the pages of one site, a few at a time, and stores them in SQLite. A fetch that times out,
-- breaks off or meets an overloaded server is tried again after a growing pause. Exits 1 if any
-- page could not be fetched. Ctrl-C keeps what has been stored.
-- Usage: lull crawler.lua URL DATABASE [MOST_PAGES]
local http = require "lull.http"
local lull = require "lull"
local sqlite = require "lull.sqlite"

local CONCURRENCY = 8

local most_pages = math.tointeger(tonumber(arg[3] or 1000))
local start = arg[1] and http.resolve_url(arg[1], "")
if not (start and arg[2] and most_pages and most_pages > 0) then
  io.stderr:write "usage: lull crawler.lua http[s]://URL DATABASE [MOST_PAGES]\n"
  os.exit(2)
end
local site = start:match "^.-//.-/"

local database <close> = assert(sqlite.open(arg[2]))
database:execute "CREATE TABLE IF NOT EXISTS pages (url TEXT PRIMARY KEY, status INTEGER, body)"

local frontier, seen, found, failed = lull.queue(), {}, 0, 0

local function discover(url)
  if not url or seen[url] or found == most_pages or url:sub(1, #site) ~= site then return end
  seen[url], found = true, found + 1
  frontier:put(url)
end

-- A redirect is treated as a link, so that it too stays on the site and is fetched once.
local function fetch(url)
  local response, message, code = http.get(url, { timeout = 10, redirects = 0, max_body = 8e6 })
  if not response then return nil, message, code end
  if response.status < 500 and response.status ~= 429 then return response end
  return nil, ("%s: status %d"):format(url, response.status)
end

local function is_transient(_, code)
  return code ~= "EMSGSIZE" and code ~= "ECERT"
end

local function visit(url)
  local response, problem = lull.retry({ delay = 0.25, when = is_transient }, fetch, url)
  if not response then
    failed = failed + 1
    return io.stderr:write(problem, "\n")
  end
  local status, headers, body = response.status, response.headers, response.body
  database:execute("INSERT OR REPLACE INTO pages VALUES (?, ?, ?)", url, status, body)
  print(status, url)

  if headers.location then discover(http.resolve_url(url, headers.location)) end
  if not (headers["content-type"] or ""):find "html" then return end
  for _, link in body:gmatch "[Hh][Rr][Ee][Ff]%s*=%s*([\"'])(.-)%1" do
    discover(http.resolve_url(url, (link:gsub("&amp;", "&"))))
  end
end

-- `each` waits for more work for ever. The crawl is over when all that was queued has been visited.
discover(start)
lull.group(function(group)
  group:spawn(lull.each, frontier, visit, { limit = CONCURRENCY })
  frontier:join()
  frontier:close()
end)

print(("%d stored, %d failed"):format(found - failed, failed))
if failed > 0 then lull.exit(1) end
