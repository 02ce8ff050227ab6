local command = require "spec.support.command"
local json = require "dkjson"

-- Python's reader is the judge of validity: unlike Lua's, it refuses bad UTF-8 and raw controls.
local function read_events(path)
  local check = "import json, sys; json.load(open(sys.argv[1], encoding='utf-8'))"
  local verdict = command.run { "python3", "-c", check, path }
  assert.equal(0, verdict.code, verdict.stderr)
  return json.decode(command.read_file(path)).traceEvents
end

-- Returns each task's events under its name, as "what start-end" in seconds; and the result.
local function trace(source, ...)
  local folder <close> = command.folder()
  local path = folder / "след 1.json"
  local result = command.script(source, "--trace", path, ...)
  local events, by_number, by_name = read_events(path), {}, {}
  for _, event in ipairs(events) do
    if event.name == "thread_name" then
      by_number[event.tid] = {}
      by_name[event.args.name] = by_number[event.tid]
    elseif event.ph == "X" then
      local span = ("%s %g-%g"):format(event.name, event.ts / 1e6, (event.ts + event.dur) / 1e6)
      table.insert(by_number[event.tid], span)
    elseif event.ph == "i" then
      table.insert(by_number[event.tid], event.name)
    end
  end
  return by_name, result, events
end

local function last(list)
  return list[#list]
end

local signal_self = [[
  local pid = io.open("/proc/self/stat"):read "n"
  local function signal_self() io.popen("kill -TERM " .. pid):close() end
]]

describe("--trace", function()
  it("shows running, waiting, being held up and blocking", function()
    local tasks, _, events = trace(
      [[lull.spawn({ name = "victim" }, function() lull.sleep(1) end)
        lull.spawn({ name = "hog" }, function() lull.blocking_sleep(3) end)
        lull.spawn({ name = "late" }, function() end)]],
      "--virtual-time"
    )
    assert.same({ "blocking 0-3", "done" }, tasks.hog)
    assert.same({ "ready 0-3", "running 3-3", "done" }, tasks.late)
    assert.same(
      { "running 0-0", "waiting for a sleep to end 0-1", "ready 1-3", "running 3-3", "done" },
      tasks.victim
    )
    local sites = {}
    for _, event in ipairs(events) do
      if event.cat == "waiting" then sites[#sites + 1] = event.args.at:match "script%.lua:%d+$" end
    end
    assert.same({ "script.lua:1" }, sites)
  end)

  it("takes the threshold of blocking from --slow", function()
    local tasks = trace("lull.blocking_sleep(3)", "--virtual-time", "--slow", "5")
    assert.same({ "running 0-3", "done" }, tasks.main)
  end)

  it("records a task that was cancelled before it started", function()
    local tasks = trace("lull.spawn({ name = 'unborn' }, print):cancel()", "--virtual-time")
    assert.equal("cancelled", last(tasks.unborn))
  end)

  it("keeps any name as text", function()
    local bad = "\u{FFFD}"
    local names = {
      ['quote " slash \\ %s "}]}'] = true,
      ["line\nnul\0escape\27"] = true,
      ["задача 任务 🙂"] = true,
      [""] = true,
      ["stray \255\128"] = "stray " .. bad:rep(2),
      ["overlong \192\128"] = "overlong " .. bad:rep(2),
      ["surrogate \u{D800}"] = "surrogate " .. bad:rep(3),
      ["beyond \u{110000}"] = "beyond " .. bad:rep(4),
      ["cut \226\130"] = "cut " .. bad:rep(2),
      [("\1"):rep(100000)] = ("\1"):rep(1024) .. "...",
      ["x" .. ("я"):rep(1000)] = "x" .. ("я"):rep(512) .. "...",
    }
    local source = {}
    for name in pairs(names) do
      source[#source + 1] = ("lull.spawn({ name = %q }, lull.sleep, 0)"):format(name)
    end
    local tasks = trace(table.concat(source, "\n"))
    for name, shown in pairs(names) do
      assert.equal("done", last(tasks[shown == true and name or shown]))
    end
  end)

  it("is whole after an error", function()
    local tasks, result = trace "lull.spawn({ name = 'other' }, lull.sleep, 60) error 'oh'"
    assert.equal(1, result.code)
    assert.same({ "failed", "cancelled" }, { last(tasks.main), last(tasks.other) })
  end)

  for _, call in ipairs { "os.exit(7)", "os.exit(7, true)" } do
    it("is whole after " .. call .. ", with every open span closed", function()
      local tasks, result = trace([[
        lull.spawn({ name = "sleeper" }, lull.sleep, 60)
        lull.sleep(2)
        lull.spawn({ name = "unborn" }, print)
        lull.blocking_sleep(1)
      ]] .. call, "--virtual-time")
      assert.equal(7, result.code)
      assert.equal("blocking 2-3", last(tasks.main))
      assert.equal("waiting for a sleep to end 0-3", last(tasks.sleeper))
      assert.same({ "ready 2-3" }, tasks.unborn)
    end)
  end

  it("is whole after SIGINT", function()
    local tasks, result = trace(signal_self:gsub("TERM", "INT") .. "signal_self() lull.sleep(60)")
    assert.equal(130, result.code)
    assert.equal("cancelled", last(tasks.main))
  end)

  it("is whole after a second signal, up to the last step that ended", function()
    local tasks, result = trace(signal_self .. [[
      local other = lull.spawn({ name = "other" }, lull.sleep, 60)
      signal_self()
      lull.shield(function()
        pcall(other.await, other)
        signal_self()
        lull.sleep(60)
      end)
    ]])
    assert.equal(143, result.code)
    assert.equal("cancelled", last(tasks.other))
  end)

  it("is streamed, and so is whole after SIGKILL", function()
    local tasks, result = trace(signal_self:gsub("TERM", "KILL") .. [[
      for _ = 1, 2000 do lull.sleep(0) end
      signal_self()
    ]])
    assert.equal(137, result.code)
    assert.is_true(#tasks.main > 1000)
  end)

  it("can go to a pipe", function()
    local folder <close> = command.folder()
    local line = "%s --trace >(cat >%s) -e %s; wait $!"
    local source = command.quote "for _ = 1, 2000 do require('lull').sleep(0) end"
    command.shell(line:format(command.quote(command.lull), command.quote(folder / "t"), source))
    assert.equal("done", last(read_events(folder / "t")).name)
  end)

  it("reports a write that fails, once, and leaves what fitted whole", function()
    local folder <close> = command.folder()
    local line = "trap '' XFSZ; ulimit -f 100; %s --trace %s -e %s"
    local source = command.quote "for _ = 1, 5000 do require('lull').sleep(0) end print 'end'"
    local result =
      command.shell(line:format(command.quote(command.lull), command.quote(folder / "t"), source))
    assert.equal("end\n", result.stdout)
    assert.matches(
      "^lull: cannot write the trace to '[^\n]*': File too large[^\n]*\n$",
      result.stderr
    )
    assert.is_true(#read_events(folder / "t") > 1)
  end)

  it("ends early at the limit on file sizes, and the program goes on", function()
    local folder <close> = command.folder()
    local source = "local lull = require 'lull' for _ = 1, 2000 do lull.sleep(0) end print 'done'"
    local line = "ulimit -f 16; exec %s --trace %s -e %s"
    local result = command.shell(
      line:format(command.quote(command.lull), command.quote(folder / "t"), command.quote(source))
    )
    assert.same({ 0, "done\n" }, { result.code, result.stdout })
    assert.matches("File too large; it ends early", result.stderr)
    assert.is_true(#read_events(folder / "t") > 0)
  end)

  it("refuses a path that cannot be written, before the script runs", function()
    local folder <close> = command.folder()
    for path, cause in pairs {
      [folder / "absent/t.json"] = "No such file or directory",
      [folder.path] = "Is a directory",
    } do
      local result = command.script("print 'ran'", "--trace", path)
      assert.same({ 1, "" }, { result.code, result.stdout })
      local message = ("cannot write the trace to '%s': %s"):format(path, cause)
      assert.matches(message, result.stderr, 1, true)
    end
  end)

  it("is an option of lull.run, which can run again after a bad path", function()
    local folder <close> = command.folder()
    command.write_file(folder / "t", ("x"):rep(100000))
    local result = command.plain_script(([[
      assert(not pcall(lull.run, { trace = %q, timeline = true }, print))
      lull.run({ trace = %q }, lull.sleep, 0)
      lull.run(lull.sleep, 0)
    ]]):format(folder.path, folder / "t"))
    assert.same({ code = 0, stdout = "", stderr = "" }, result)
    assert.equal("done", last(read_events(folder / "t")).name)
  end)
end)
