local command = require "spec.support.command"
local lull = require "lull"
local process = require "lull.process"
local web = require "spec.support.web"

describe("http_clients.lua", function()
  it("takes three delays with a blocking client, and less with lull.http", function()
    local result = command.run { command.lull, "scripts/scenarios/http_clients.lua" }
    assert.equal(0, result.code, result.stderr)
    local blocking, waiting = result.stdout:match(
      "^blocking client: page page page in (%d+) s\nlull.http: page page page in (%d+) s\n$"
    )
    blocking, waiting = tonumber(blocking), tonumber(waiting)
    assert.is_true(blocking >= 3 and waiting >= 1 and waiting < blocking, result.stdout)
  end)
end)

describe("health_check.lua", function()
  it("shows the endpoint answer, go silent and recover", function()
    local result = command.run { command.lull, "scripts/scenarios/health_check.lua" }
    assert.equal(0, result.code, result.stderr)
    local healthy = "monitor: healthy, worst lag (%d+%.%d) s\n"
    local before, after = result.stdout:match(
      ("^%sasking for a report[^\n]*\nmonitor: no answer\n%s$"):format(healthy, healthy)
    )
    assert.is_true(tonumber(after) > tonumber(before), result.stdout)
    assert.matches("blocked", result.stderr)
  end)
end)

describe("crawler.lua", function()
  local CRAWLER = "scripts/examples/crawler.lua"
  local HTML = { ["content-type"] = "text/html" }

  -- Gives the crawler's result, with the rows that it stored in `rows`.
  local function crawl(server, most_pages)
    local folder <close> = command.folder()
    local path = folder / "мои страницы.db"
    local words = { command.lull, "--slow", "0", CRAWLER, server.url, path, most_pages }
    local result = assert(process.run(words))
    local query = "SELECT url, status, body FROM pages ORDER BY url"
    result.rows =
      command.run({ "sqlite3", path, query }).stdout:gsub(server.url:gsub("%p", "%%%0"), "")
    return result
  end

  it("stores each page of the site once, and leaves other sites alone", function()
    local counts = {}
    local function count(key)
      counts[key] = (counts[key] or 0) + 1
    end
    local other <close> = web.serve(function()
      count "other"
      return 200
    end)
    local index = [[<a href="a/#top"><a HREF='/moved'><a href="/it's?a&amp;b">]]
      .. [[<a href="mailto:a@b"><a href="/out">]]
    local pages = {
      ["/"] = { 200, index, HTML },
      ["/a/"] = { 200, '<a href="../">', HTML },
      ["/moved"] = { 301, "", { location = "/text" } },
      ["/out"] = { 302, "", { location = other.url } },
      ["/text"] = { 200, 'href="/not-a-link"' },
    }
    local server <close> = web.serve(function(request)
      count(request.target)
      return table.unpack(pages[request.path] or { 404, "none" })
    end)
    local result = crawl(server)
    assert.same({ 0, "" }, { result.code, result.stderr })
    assert.matches("6 stored, 0 failed\n$", result.stdout)
    assert.equal(
      ("/|200|%s\n"):format(index)
        .. '/a/|200|<a href="../">\n/it\'s?a&b|404|none\n/moved|301|\n/out|302|\n'
        .. '/text|200|href="/not-a-link"\n',
      result.rows
    )
    assert.same(
      { ["/"] = 1, ["/a/"] = 1, ["/it's?a&b"] = 1, ["/moved"] = 1, ["/out"] = 1, ["/text"] = 1 },
      counts
    )
  end)

  it("fetches eight pages at once, and no more pages than it may", function()
    local active, most, full = 0, 0, lull.event()
    local links = ("."):rep(50):gsub("()%.", '<a href="/%1">')
    local server <close> = web.serve(function(request)
      if request.path == "/" then return 200, links, HTML end
      active = active + 1
      most = math.max(most, active)
      if active == 8 then full:set() end
      full:wait()
      lull.sleep(0.01)
      active = active - 1
      return 200
    end)
    assert.matches("\n30 stored, 0 failed\n$", crawl(server, "30").stdout)
    assert.equal(8, most)
  end)

  it("tries a page three times, and reports one that never comes", function()
    local counts = { ["/"] = 0, ["/down"] = 0 }
    local server <close> = web.serve(function(request)
      counts[request.path] = counts[request.path] + 1
      if request.path == "/down" or counts["/"] < 3 then return 503 end
      return 200, '<a href="down">', HTML
    end)
    local result = crawl(server)
    assert.same({ 1, server.url .. "/down: status 503\n" }, { result.code, result.stderr })
    assert.equal('/|200|<a href="down">\n', result.rows)
    assert.same({ ["/"] = 3, ["/down"] = 3 }, counts)
  end)

  it("gives up on a server that never answers", function()
    local folder <close> = command.folder()
    local server <close> = web.serve_raw(function(stream)
      stream:read_all()
    end)
    local result = process.run {
      command.lull,
      "--virtual-time",
      "--slow",
      "0",
      CRAWLER,
      server.url,
      folder / "db",
    }
    assert.same({ 1, server.url .. "/: timed out after 10 s\n" }, { result.code, result.stderr })
  end)

  it("explains its usage", function()
    local result = command.run { command.lull, CRAWLER, "no URL", "db" }
    assert.equal(2, result.code)
    assert.matches("^usage", result.stderr)
  end)
end)
