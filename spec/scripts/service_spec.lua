local command = require "spec.support.command"
local fs = require "lull.fs"
local http = require "lull.http"
local json = require "lull.json"
local lull = require "lull"
local process = require "lull.process"
local web = require "spec.support.web"
local websocket = require "lull.websocket"

-- Gives {url=, port=, folder=, child=}, for `<close>`.
local function start(servers)
  local folder = command.folder()
  local path = folder / "мои данные"
  local words = { command.lull, "--slow", 0, "scripts/examples/service.lua", path, 0, servers }
  local child = assert(process.spawn(words, { stdout = "pipe", stderr = "pipe" }))
  local line = child.stdout:read_line() or error(child.stderr:read_all())
  local url, port = line:match "^listening on (.*:(%d+))$"
  return setmetatable({ url = url, port = tonumber(port), folder = path, child = child }, {
    __close = function()
      local _ <close> = folder
      child:close()
    end,
  })
end

local function assert_ends_well(service)
  assert.same({ 0, "" }, { service.child:wait().code, service.child.stderr:read_all() })
end

local function add_note(service, text)
  return json.decode(web.curl { "-d", json.encode { text = text }, service.url .. "/notes" })
end

describe("service.lua", function()
  it("serves notes, uploads, events and files to Node's fetch", function()
    local service <close> = start(2)
    assert(fs.mkdir(service.folder .. "/public"))
    assert(fs.write(service.folder .. "/public/index.html", "home"))
    local script = [[
      const assert = require("assert"), url = process.argv[1];
      const post = (path, body) => fetch(url + path, { method: "POST", body, duplex: "half" });
      (async () => {
        assert.deepEqual(await (await fetch(url + "/notes")).json(), []);
        const events = (await fetch(url + "/events")).body.getReader();
        const added = await post("/notes", JSON.stringify({ text: "я\n'" }));
        const note = { id: 1, text: "я\n'" };
        assert.deepEqual([added.status, await added.json()], [201, note]);
        assert.deepEqual(await (await fetch(url + "/notes/1")).json(), note);
        const event = Buffer.from((await events.read()).value).toString();
        assert.deepEqual(JSON.parse(event.match(/^data: (.*)\n\n$/)[1]), note);
        await events.cancel();

        assert.equal((await fetch(url + "/notes/2")).status, 404);
        for (const bad of ["{", "null", "[]", '{"text": 1}', "[".repeat(1e6)])
          assert.equal((await post("/notes", bad)).status, 400);

        const data = require("crypto").randomBytes(3e6);
        const stored = await (await post("/uploads", new Blob([data]).stream())).json();
        assert(data.equals(Buffer.from(await (await fetch(url + stored.url)).arrayBuffer())));
        console.log(await (await fetch(url)).text());
        process.exit(0);
      })();
    ]]
    local result = assert(process.run { "node", "--no-warnings", "-e", script, service.url })
    assert.same({ "home\n", "" }, { result.stdout, result.stderr })
    local metrics = web.curl { service.url .. "/metrics" }
    assert.equal(0, process.run({ "promtool", "check", "metrics" }, { stdin = metrics }).code)
    service.child:kill()
    assert_ends_well(service)
  end)

  it("tells the sockets of every server of a note, and closes them on SIGTERM", function()
    local service <close> = start(3)
    local sockets = {}
    for index = 1, 12 do
      sockets[index] = assert(websocket.connect(service.url:gsub("^http", "ws") .. "/socket"))
    end
    local note = add_note(service, "news")
    for _, socket in ipairs(sockets) do
      assert.same(note, json.decode((socket:receive())))
    end
    service.child:kill()
    for _, socket in ipairs(sockets) do
      assert.is_nil(socket:receive())
      assert.equal(1000, socket.close_code)
    end
    assert_ends_well(service)
  end)

  it("finishes an upload and its events on SIGTERM, and keeps no upload that is cut off", function()
    local service <close> = start(1)
    local head = "POST /uploads HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
    local whole <close> = web.connect(service, head)
    local cut <close> = web.connect(service, head)
    local events <close> = web.connect(service, "GET /events HTTP/1.1\r\n\r\n")
    assert.same({ 100, 100 }, { web.read_response(whole).status, web.read_response(cut).status })
    web.read_head(events)
    service.child:kill()
    assert.equal("0\r\n\r\n", events:read_all())
    assert(whole:write "ab")
    assert(cut:write "a" and cut:shutdown())
    assert.same({ 201, 400 }, { web.read_response(whole).status, web.read_response(cut).status })
    cut:close()
    assert_ends_well(service)
    assert.equal(1, #fs.list(service.folder .. "/uploads"))
    assert.same({ "notes.db", "uploads" }, fs.list(service.folder))
  end)

  it("logs a handler's error as a JSON line with the id of its request", function()
    local service <close> = start(1)
    assert(fs.remove(service.folder .. "/uploads"))
    local response = assert(http.post(service.url .. "/uploads", "x"))
    assert.equal(500, response.status)
    local report =
      json.decode(lull.timeout(30, service.child.stderr.read_line, service.child.stderr))
    assert.equal("failure", report.kind)
    assert.matches("no such file", report.text)
    assert.matches("^%x+$", report.request)
  end)
end)
