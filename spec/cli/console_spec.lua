local command = require "spec.support.command"
local live = require "spec.support.live"
local lull = require "lull"
local net = require "lull.net"
local open_terminal = require "spec.support.terminal"
local process = require "lull.process"
local skip = require "spec.support.skip"

local PROGRAM = [[
local print = print
io.stdout:setvbuf "line"
stop, jobs = lull.event(), lull.queue()
function greet(name) print("hello", name) end
lull.spawn({ name = "worker", daemon = true }, function()
  for job in jobs:items() do print("job", job) jobs:task_done() end
end)
print "up"
stop:wait()
print "down"
]]

local Program = {}
Program.__index = Program

-- Starts PROGRAM with a console, whose socket is at `path`.
local function start(...)
  local folder = command.folder()
  local path = folder / "моя console"
  local child = live.start(PROGRAM, "--slow", "0", "--console", path, ...)
  child:expect "^up$"
  return setmetatable({ folder = folder, path = path, child = child }, Program)
end

function Program:__close()
  local _ <close> = self.folder
  local _ <close> = self.child
end

-- What a console prints for these lines, without its prompts.
function Program:converse(...)
  local input = table.concat({ ... }, "\n") .. "\n"
  local result = command.run({ command.lull, "--attach", self.path }, input)
  assert.equal(0, result.code, result.stderr)
  return result.stdout:gsub("%f[>]>+ ", ""):gsub("\n*$", ""), result.stderr
end

-- A console that has been given a line, and stays attached.
function Program:attach(line)
  local options = { stdin = "pipe", stdout = "pipe", stderr = "stdout" }
  local prompt = assert(process.spawn({ command.lull, "--attach", self.path }, options))
  prompt.stdin:write(line, "\n")
  return prompt
end

function Program:open_terminal()
  local terminal =
    open_terminal(command.quote(command.lull) .. " --attach " .. command.quote(self.path))
  terminal:expect "^Attached to .*\n>$"
  return terminal
end

-- Checks that the program is unharmed, and printed just this between its first and last lines.
function Program:finish(output)
  self:converse "stop:set()"
  assert.same({ 0, "up\n" .. (output or "") .. "down\n" }, { self.child:finish() })
end

describe("a console", function()
  it("runs lines in the program, with locals of its own", function()
    local program <close> = start()
    assert.equal(
      "3\n4\n{ 1 }",
      (program:converse("local x = 3", "x", "_ + 1", "{", "1 }", "y = 5"))
    )
    assert.equal("nil\t5\tnil\tnil", (program:converse "x, y, _G._, _G.lull"))
    program:finish()
  end)

  it("has the REPL's commands, and `.exit` leaves the program running", function()
    local program <close> = start()
    local output = program:converse(".tasks", ".top", ".help lull.queue", ".exit", "stop:set()")
    assert.matches("worker.*item from.*CPU time.*worker.*lull.queue%(", output)
    program:finish()
  end)

  it("gets the output of its line, and leaves the program its own", function()
    local program <close> = start()
    local output, errors = program:converse(
      "greet 'you'",
      "io.write('a', 1):write(2.5, '\\n'); io.stderr:write 'b\\n';",
      "lull.gather(function() lull.sleep(0) print 'inner' end);",
      "fs = require 'lull.fs' fs.stdout:write('c', 3, '\\n') fs.stderr:write 'd\\n'",
      "jobs:put(7) jobs:join()",
      "local f = io.tmpfile() f:write 'kept' f:seek 'set' print(f:read 'a')"
    )
    assert.same({ "hello\tyou\na12.5\ninner\nc3\nkept", "b\nd\n" }, { output, errors })
    program:finish "job\t7\n"
  end)

  it("keeps the output of two consoles apart", function()
    local program <close> = start()
    local first <close> = program:attach "go = lull.event() print 'one' go:wait() print 'two'"
    assert.equal("> one", first.stdout:read_line())
    assert.equal("other", (program:converse "go:set() lull.sleep(0) print 'other'"))
    assert.equal("two", first.stdout:read_line())
    program:finish()
  end)

  it("gets all of a long output, in order", function()
    local program <close> = start()
    local output = program:converse "for i = 1, 3e4 do print(i) end io.write(('x'):rep(1 << 20))"
    local expected = ("."):rep(3e4):gsub("()%.", "%1\n") .. ("x"):rep(1 << 20)
    assert.is_true(output == expected)
    program:finish()
  end)

  it("drops the output of a prompt that does not read, and says so", function()
    local program <close> = start()
    local prompt <close> = program:attach "print 'ready'"
    prompt.stdout:read_line()
    prompt.stdin:write "local s = ('x'):rep(1 << 20) for _ = 1, 40 do print(s) end jobs:put(1)\n"
    program.child:expect "^job"
    prompt.stdin:close()
    assert.matches("%d+ bytes of output .* dropped\n", prompt.stdout:read_all():sub(-200))
    program:finish "job\t1\n"
  end)

  it("gets its line's errors, and the program does not", function()
    local program <close> = start()
    local output, errors = program:converse(
      "error 'boom'",
      "1 1",
      "lull.current():cancel() lull.sleep(0)",
      "io.write {}",
      "42"
    )
    assert.equal("42", output)
    assert.matches("stdin:1: boom\nstack.*near '1'.*line was cancelled.*#1 to 'write'", errors)
    program:finish()
  end)

  it("gets the reports about its lines, which do not fail a strict program", function()
    local program <close> = start "--strict"
    local _, errors = program:converse "lull.spawn(error, 'unawaited') lull.sleep(0)"
    assert.matches("unawaited.*nobody is awaiting", errors)
    program:finish()
  end)

  it("leaves the tasks that it spawned, which neither hold nor fail the program", function()
    local program <close> = start()
    program:converse(
      "go = lull.event()",
      "task = lull.spawn(function() go:wait() print 'later' lull.sleep(math.huge) end)",
      "lull.spawn(function() go:wait() error 'unawaited' end)"
    )
    program:converse("go:set()", "stop:set()")
    local status, output = program.child:finish()
    assert.equal(0, status)
    assert.matches("\nlater\n.*unawaited.*\ndown\n$", output)
  end)

  for name, code in pairs {
    ["waits"] = "lull.sleep(600)",
    ["never waits"] = live.spin,
    ["catches its cancellation"] = "while true do pcall(lull.sleep, 600) end",
  } do
    local line = "local _ <close> = lull.defer(function() jobs:put 'cleanup' end) print 'in' "
      .. code

    it("cancels a line that " .. name .. " when the connection is lost", function()
      local program <close> = start()
      local prompt <close> = program:attach(line)
      prompt.stdout:read_line()
      prompt:kill "SIGKILL"
      program.child:expect "^job\tcleanup"
      program:converse "stop:set()"
      assert.equal(0, (program.child:finish()))
    end)

    it("cancels a line that " .. name .. " on Ctrl-C", function()
      local program <close> = start()
      local terminal <close> = program:open_terminal()
      terminal:type(line .. "\r")
      terminal:expect "\nin$"
      terminal:press "C-c"
      terminal:expect "the line was cancelled\n>$"
      terminal:enter("6 * 7", "42")
      terminal:press "C-d"
      terminal:expect "%[exit 0, modes kept%]$"
      program.child:expect "^job\tcleanup"
      program:converse "stop:set()"
      assert.equal(0, (program.child:finish()))
    end)
  end

  it("can be left while a line refuses to stop", function()
    local program <close> = start()
    local prompt <close> = program:attach "print 'in' lull.shield(stop.wait, stop)"
    prompt.stdout:read_line()
    repeat
      prompt:kill "SIGINT"
    until lull.within(0.3, prompt.wait, prompt)
    assert.equal(130, prompt:wait().code)
    program:finish()
  end)

  it("completes the program's names, takes a paste and keeps a history", function()
    local program <close> = start()
    local terminal <close> = program:open_terminal()
    terminal:type "jobs:task_\t"
    terminal:expect "\n> jobs:task_done$"
    terminal:type "\21\27[200~greet [[a\r\tb]]\27[201~\r"
    terminal:expect "\nhello%s+a\n%s+b\n>$"
    assert.equal("greet [[a\n\f\tb]]\n", command.read_file(terminal.folder / "state/lull/history"))
    program:finish()
  end)

  it("says when the program has ended, and when it was killed", function()
    for signal, ending in pairs { TERM = "has ended\n%[exit 0", KILL = "was lost\n%[exit 1" } do
      local program <close> = start()
      local terminal <close> = program:open_terminal()
      program.child:signal(signal)
      terminal:expect(ending .. ", modes kept%]$")
    end
  end)

  it("drops a peer that sends nonsense", function()
    local program <close> = start()
    for _, bytes in ipairs { "GET /\r\n", "\0\0\0\0", "\5\0\0\0\9\0\0\0x", "\2\0\0\0ab" } do
      local stream <close> = assert(net.connect_unix(program.path))
      stream:write(bytes)
      stream:read_all()
    end
    program:finish()
  end)
end)

describe("the socket of a console", function()
  it("is its owner's alone, leaves the umask as it was, and goes with the program", function()
    local folder <close> = command.folder()
    local path = command.quote(folder / "socket")
    local code = ("os.execute %q"):format("umask; stat -c%a " .. path)
    local line = ("umask 0; %s --slow 0 --console %s -e %s; ls -A %s"):format(
      command.lull,
      path,
      command.quote(code),
      folder.path
    )
    assert.same({ code = 0, stdout = "0000\n600\n", stderr = "" }, command.shell(line))
  end)

  local is_root = command.run({ "id", "-u" }).stdout == "0\n"
  skip.without("root", is_root)("refuses another user, whatever its mode", function()
    local folder <close> = command.folder()
    command.run { "cp", command.lull, folder / "lull" }
    command.run { "chmod", "777", folder.path }
    local words = { "setpriv", "--reuid=65534", folder / "lull", "--console", folder / "socket" }
    -- The libraries that lull was built with may be in a folder that only root can read.
    table.insert(words, 2, "--inh-caps=+dac_override")
    table.insert(words, 2, "--ambient-caps=+dac_override")
    words[#words + 1] = "-eprint 'up' io.flush() require('lull.fs').stdin:read()"
    local child <close> = assert(process.spawn(words, { stdin = "pipe", stdout = "pipe" }))
    assert.equal("up", child.stdout:read_line())
    local stream <close> = assert(net.connect_unix(folder / "socket"))
    assert.matches("refused.*another user$", stream:read_all())
    local result = command.run({ command.lull, "--attach", folder / "socket" }, "print 'in'")
    assert.same({ 1, "" }, { result.code, result.stdout })
    assert.matches("belongs to another user", result.stderr)
  end)

  it("does not take the place of a file, or of a live console", function()
    local program <close> = start()
    command.write_file(program.folder / "file", "kept")
    for _, path in ipairs { program.folder / "file", program.path, program.folder / "no/folder" } do
      local result = command.script("print 'ran'", "--console", path)
      assert.same({ 1, "" }, { result.code, result.stdout })
      assert.matches("^lull: cannot open the console: [^\n]*\n$", result.stderr)
    end
    assert.equal("kept", command.read_file(program.folder / "file"))
    program:finish()
  end)

  it("is named when it is missing, or is no console", function()
    local folder <close> = command.folder()
    local words = { command.lull, "--attach", folder / "socket" }
    local result = command.run(words)
    assert.equal(1, result.code)
    assert.matches("cannot attach to .*socket: no such file", result.stderr)
    local listener <close> = assert(net.listen_unix(folder / "socket"))
    lull.spawn({ daemon = true }, listener.serve, listener, function(stream)
      stream:write "220 mail is ready\r\n"
    end)
    result = assert(process.run(words))
    assert.equal(1, result.code)
    assert.matches("not the console of a lull program", result.stderr)
  end)
end)

describe("a program with a console", function()
  it("has its arguments, its errors and its workers as without one", function()
    local folder <close> = command.folder()
    command.write_file(
      folder / "app.lua",
      [[print(pcall(debug.getlocal, 4, 1), ...) require("lull").to_thread(print, "thread")
      print(pcall(function() io.write {} end)) print(pcall(function() io.stdout.write() end))
      error "last"]]
    )
    local expected = command.run { command.lull, folder / "app.lua", "a", "b" }
    expected.stderr = expected.stderr .. "\t(...tail calls...)\n" -- from the console
    local words = { command.lull, "--console", folder / "socket", folder / "app.lua", "a", "b" }
    assert.same(expected, command.run(words))
  end)

  it("is bad usage beside an option that cannot go with it", function()
    for _, words in ipairs {
      { "--attach", "path", "script.lua" },
      { "--attach", "path", "-i" },
      { "--console", "path", "--explore", "2", "-e", "x = 1" },
      { "--console", "script.lua" },
      { "--console=" },
      { "--attach" },
    } do
      assert.equal(2, command.run({ command.lull, table.unpack(words) }).code, words[2])
    end
  end)
end)
