-- Sends SIGTERM to scripts/examples/service.lua while wrk adds notes to it, several times over.
-- Exits 1 if a request is lost: if wrk had a read fail or time out, or was not told of a note that
-- was stored. Once the listeners are closed, wrk's new connections are refused, which is no loss.
-- Usage: lull shutdown.lua [ROUNDS [SERVERS]]
local fs = require "lull.fs"
local lull = require "lull"
local process = require "lull.process"
local sqlite = require "lull.sqlite"

local rounds, servers = math.tointeger(tonumber(arg[1] or 5)), arg[2] or lull.cores
local service_script = arg[0]:gsub("[^/]*$", "../examples/service.lua", 1)

local WRK_SCRIPT = [[
wrk.method, wrk.body = "POST", '{"text": "hello"}'
function done(summary)
  local errors = summary.errors
  print("totals", summary.requests, errors.read + errors.timeout + errors.status)
end
]]

--- Gives how many requests were answered, how many failed, and how many notes were stored.
local function run_round(folder)
  assert(fs.write(folder .. "/post.lua", WRK_SCRIPT))
  local words = { arg[-1], service_script, folder, 0, servers }
  local service <close> = assert(process.spawn(words, { stdout = "pipe" }))
  local url = assert(service.stdout:read_line()):match "http.*"
  words = { "wrk", "-t1", "-c32", "-d3s", "--timeout", "5s", "-s", folder .. "/post.lua" }
  table.insert(words, url .. "/notes")
  local wrk <close> = assert(process.spawn(words, { stdout = "pipe" }))
  lull.sleep(0.5 + math.random() / 2)
  assert(service:kill "SIGTERM")
  assert(service:wait().code == 0, "the service failed")
  local answered, failed = assert(wrk.stdout:read_all()):match "totals%s+(%d+)%s+(%d+)"
  local database <close> = assert(sqlite.open(folder .. "/notes.db"))
  return tonumber(answered), tonumber(failed), database:query("SELECT count(*) n FROM notes")[1].n
end

local is_met = true
for _ = 1, rounds do
  local folder = assert(process.run { "mktemp", "-d" }).stdout:gsub("\n$", "")
  local _ <close> = lull.defer(function()
    fs.remove(folder, { recursive = true })
  end)
  local answered, failed, stored = run_round(folder)
  print(("%d answered, %d stored, %d failed"):format(answered, stored, failed))
  is_met = is_met and answered > 0 and answered == stored and failed == 0
end
os.exit(is_met)
