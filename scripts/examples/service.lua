-- A small service to copy: notes in SQLite behind a JSON API, with a server on each core.
--   GET /notes, POST /notes {"text": "..."}, GET /notes/ID
--   GET /events and GET /socket   each new note, as server-sent events and by WebSocket
--   POST /uploads, GET /uploads/NAME
--   GET /metrics                  of the process that answers
--   GET /...                      the files in FOLDER/public
-- Reports go to stderr as JSON lines. SIGTERM lets the requests in progress finish.
-- Usage: lull service.lua FOLDER [PORT [SERVERS]]
local fs = require "lull.fs"
local http = require "lull.http"
local json = require "lull.json"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local signal = require "lull.signal"
local sqlite = require "lull.sqlite"
local websocket = require "lull.websocket"

local HOST = "127.0.0.1"
local LARGEST_UPLOAD = 1 << 30
local LONGEST_NOTE = 10000
local SUBSCRIBER_BACKLOG = 1000
local POLL_SECONDS = 0.1
local SHUTDOWN_SECONDS = 10

local folder = arg[1]
local port = math.tointeger(tonumber(arg[2] or 8080))
local servers = math.tointeger(tonumber(arg[3] or lull.cores))
if not (folder and port and servers) then
  io.stderr:write "usage: lull service.lua FOLDER [PORT [SERVERS]]\n"
  os.exit(2)
end

-- Reports

local request_id = lull.task_local()

---@param text string
local function escape_if_not_utf8(text)
  return utf8.len(text) and text or http.escape(text)
end

lull.on_report(function(report)
  local text = escape_if_not_utf8(report.text)
  local line = { time = lull.time(), kind = report.kind, request = request_id:get(), text = text }
  assert(fs.stderr:write(json.encode(line, { sort = true }), "\n"))
end)

local function new_id()
  return ("%016x"):format(math.random(0))
end

--- Gives each request an id, which its reports and its response carry.
---@param handler lull.http.Handler
---@return lull.http.Handler
local function with_request_id(handler)
  return function(request)
    local id = new_id()
    local status, body, headers = request_id:with(id, handler, request)
    headers = headers or {}
    headers["x-request-id"] = id
    return status, body, headers
  end
end

-- Notes

assert(fs.mkdir(folder .. "/uploads", { parents = true }))
local database <close> = assert(sqlite.open(folder .. "/notes.db"))
database:execute [[
  PRAGMA journal_mode = WAL;
  CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, text TEXT NOT NULL)]]

local function respond(status, value)
  return status, json.encode(value), { ["content-type"] = "application/json" }
end

local function list_notes()
  return respond(200, json.array(database:query "SELECT * FROM notes ORDER BY id DESC LIMIT 100"))
end

local function show_note(request)
  local note = database:query("SELECT * FROM notes WHERE id = ?", request.params.id)[1]
  return respond(note and 200 or 404, note or { error = "no such note" })
end

local function add_note(request)
  local value, message = request:json()
  local text = type(value) == "table" and value.text
  if type(text) ~= "string" or #text > LONGEST_NOTE then
    return respond(
      400,
      { error = message or ("expected a text of up to %d bytes"):format(LONGEST_NOTE) }
    )
  end
  return respond(201, database:query("INSERT INTO notes (text) VALUES (?) RETURNING *", text)[1])
end

-- Live updates. Any of the servers may add a note, so each looks for new ones in the database.

---@type table<lull.Queue, true>
local subscribers = setmetatable({}, { __mode = "k" })
local is_stopping = false

local function unsubscribe(updates)
  subscribers[updates] = nil
  updates:close()
end

--- A queue of new notes as JSON. It is closed if its reader falls behind, or the server stops.
local function subscribe()
  local updates = lull.queue(SUBSCRIBER_BACKLOG)
  subscribers[updates] = true
  if is_stopping then unsubscribe(updates) end
  return updates
end

local function publish_notes(last_id)
  for _ in lull.every(POLL_SECONDS) do
    local notes = database:query("SELECT * FROM notes WHERE id > ? ORDER BY id", last_id)
    for _, note in ipairs(notes) do
      local text = json.encode(note)
      for updates in pairs(subscribers) do
        if not updates:try_put(text) then unsubscribe(updates) end
      end
      last_id = note.id
    end
  end
end

--- Passes updates to `send` until they end, it fails, or `await_leaving` returns.
local function forward(updates, send, await_leaving)
  local _ <close> = lull.defer(function()
    unsubscribe(updates)
  end)
  lull.race(await_leaving, function()
    for text in updates:items() do
      if not send(text) then return end
    end
  end)
end

local function follow_by_events(request)
  local updates = subscribe()
  local function write_events(out)
    forward(updates, function(text)
      return out:write("data: ", text, "\n\n")
    end, function()
      request.gone:wait()
    end)
  end
  return 200,
    write_events,
    { ["content-type"] = "text/event-stream", ["cache-control"] = "no-store" }
end

local function follow_by_socket(request)
  local updates = subscribe()
  return websocket.accept(request, function(socket)
    forward(updates, function(text)
      return socket:send(text)
    end, function()
      repeat
      until not socket:receive()
    end)
  end)
end

-- Uploads

local function is_upload(request)
  return request.path == "/uploads"
end

--- Gives the size; or nil, a message and a status.
local function store(body, file)
  local size = 0
  while size <= LARGEST_UPLOAD do
    local data, message, code = body:read()
    if code == "EOF" then return size end
    if not data then return nil, message, 400 end
    assert(file:write(data))
    size = size + #data
  end
  return nil, "the upload is too large", 413
end

--- A file gets its name only once it is whole. The name is ours, and has no extension, so that no
--- upload is ever served as a page.
local function upload(request)
  local name = new_id()
  local partial = ("%s/%s.partial"):format(folder, name)
  local _ <close> = lull.defer(function()
    fs.remove(partial)
  end)
  local file <close> = assert(fs.open(partial, "wx"))
  local size, message, status = store(request.body, file)
  if not size then return respond(status, { error = message }) end
  assert(file:close())
  assert(fs.rename(partial, folder .. "/uploads/" .. name))
  return respond(201, { url = "/uploads/" .. name, size = size })
end

-- Serving

local handler = with_request_id(http.router {
  ["GET /notes"] = list_notes,
  ["POST /notes"] = add_note,
  ["GET /notes/{id}"] = show_note,
  ["GET /events"] = follow_by_events,
  ["GET /socket"] = follow_by_socket,
  ["POST /uploads"] = upload,
  ["GET /uploads/{path}"] = http.files(folder .. "/uploads"),
  ["GET /metrics"] = http.metrics,
  ["GET /{path...}"] = http.files(folder .. "/public"),
})

--- Starts this script again as a single server, and waits until that listens.
local function start_server(listener)
  local first = -1 -- of the command line: lull itself, before its flags
  while arg[first - 1] do
    first = first - 1
  end
  local words = { arg[first], arg[0], folder, listener.port, 1 }
  local child = assert(process.spawn(words, { stdin = "null", stdout = "pipe" }))
  assert(child.stdout:read_line(), "a server did not start")
  return child
end

local signals <close> = assert(signal.open("SIGTERM", "SIGINT"))
local listener <close> = assert(net.listen(HOST, port, { reuse_port = true }))
local last_id = database:query("SELECT ifnull(max(id), 0) AS id FROM notes")[1].id
local children = {}
for index = 1, servers - 1 do
  children[index] = start_server(listener)
end

lull.group(function(group)
  group:spawn({ name = "publisher", daemon = true }, publish_notes, last_id)
  local server = group:spawn(http.serve, listener, handler, { stream = is_upload })
  assert(fs.stdout:write(("listening on http://%s:%d\n"):format(HOST, listener.port)))

  -- If one server dies, all stop, so that whatever runs the service can start it anew.
  lull.select(signals, table.unpack(children))
  is_stopping = true
  listener:close()
  for _, child in ipairs(children) do
    child:kill "SIGTERM"
  end
  for updates in pairs(subscribers) do
    unsubscribe(updates)
  end
  if not lull.within(SHUTDOWN_SECONDS, server.await, server) then server:cancel() end
end)

for _, child in ipairs(children) do
  local status = assert(child:wait())
  assert(status.code == 0, ("a server ended with code %d"):format(status.code))
end
