-- How the process ends when its terminal or its reader goes, and what it inherits from a launcher.
local command = require "spec.support.command"
local live = require "spec.support.live"
local workers = require "spec.support.workers"

local WITH_CHILD = [[
  local quiet = { stdout = "null", stderr = "null" }
  local child = require("lull.process").spawn({ "sleep", "100" }, quiet)
  local _ <close> = lull.defer(function()
    for _ = 1, 3 do print "cleaning" end
    lull.shield(lull.sleep, 0.1)
    io.stderr:write "clean\n"
  end)
  print(child.pid)
]]

-- Runs `driver`, in Python, where `words` start a script with `source`.
local function drive(driver, source, program)
  local folder <close> = command.folder()
  command.write_file(folder / "script.lua", 'local lull = require "lull" ' .. source)
  local prelude = [[
import fcntl, os, pty, signal, subprocess, sys, termios, time
words = ["env", "--default-signal"] + sys.argv[1:]
PIPE = subprocess.PIPE
]]
  local result = command.run {
    "python3",
    "-c",
    prelude .. driver,
    program or command.lull,
    folder / "script.lua",
  }
  assert.equal("", result.stderr)
  return result.stdout
end

describe("the end of the process", function()
  it("on SIGHUP, also a repeated one, is by that signal, after cleanup", function()
    local script <close> = live.start(WITH_CHILD .. "child:wait()")
    local pid = script:expect "^%d+$"
    script:signal "HUP"
    script:expect "cleaning"
    os.execute(("kill -HUP %d 2>/dev/null"):format(script.pid))
    local status, output = script:finish()
    assert.equal(-1, status)
    assert.matches("\nclean\n$", output)
    assert.is_true(workers.is_dead(pid))
  end)

  it("does not come of SIGHUP under nohup", function()
    local source = [[os.execute "kill -HUP $PPID" require("lull").sleep(0.05) print "alive"]]
    assert.equal("alive\n", command.run({ "nohup", command.lull, "-e", source }).stdout)
  end)

  for name, step in pairs { waits = "lull.sleep(0.001)", ["never waits"] = "" } do
    it("of a script that " .. name .. " is by SIGPIPE when its reader leaves", function()
      local said = drive(
        [[
child = subprocess.Popen(words, stdout=PIPE, stderr=PIPE, text=True)
pid = child.stdout.readline().strip()
child.stdout.close()
print(pid, child.wait(), "clean" in child.stderr.read().split())]],
        WITH_CHILD .. ("while true do print 'more' %s end"):format(step)
      )
      assert.matches("^%d+ %-13 True\n$", said)
      assert.is_true(workers.is_dead(said:match "%d+"))
    end)
  end

  for _, program in ipairs { command.lull, "lua5.4" } do
    it("of " .. program:match "[^/]*$" .. " is by SIGINT only if that was typed", function()
      local said = drive(
        [[
for is_typed in True, False:
    keyboard, terminal = pty.openpty()
    child = subprocess.Popen(words, stdin=terminal, stdout=PIPE, text=True, start_new_session=True,
                             preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    child.stdout.readline()
    os.write(keyboard, b"\3") if is_typed else child.send_signal(signal.SIGINT)
    print(child.stdout.read(), child.wait())]],
        [[lull.run(function()
          local _ <close> = lull.defer(function() io.write "clean" end)
          print "up"
          lull.sleep(100)
        end)]],
        program
      )
      assert.equal("clean -2\nclean 130\n", said)
    end)
  end
end)

describe("a launcher", function()
  it("that has blocked a signal does not keep it from a watcher", function()
    local source = [[require("lull").run(function()
      local watcher <close> = require("lull.signal").open "USR2"
      os.execute "kill -USR2 $PPID"
      print(watcher:wait())
    end)]]
    assert.equal(
      "SIGUSR2\n",
      command.run({ "env", "--block-signal", "lua5.4", "-e", source }).stdout
    )
  end)

  it("that has blocked SIGTERM and ignored SIGCHLD does the command no harm", function()
    local source = [[
      print(os.execute "kill -TERM $PPID; exit 3")
      require("lull").sleep(100)]]
    local result =
      command.run { "env", "--block-signal", "--ignore-signal=CHLD", command.lull, "-e", source }
    assert.same({ 143, "nil\texit\t3\n" }, { result.code, result.stdout })
  end)

  for _, stream in ipairs { "stdout", "stderr" } do
    it("that has made " .. stream .. " non-blocking gets all of it, however late", function()
      local driver = [[
reader, writer = os.pipe()
os.set_blocking(writer, False)
child = subprocess.Popen(words[:3] + ["--slow", "0"] + words[3:], %s=writer)
os.close(writer)
size = len(os.read(reader, 1))
time.sleep(0.3)
print(size + len(os.fdopen(reader, "rb").read()), child.wait())]]
      local write = stream == "stdout" and "print(line)" or "io.stderr:write(line, '\\n')"
      local source = "local line = ('x'):rep(99) for _ = 1, 5000 do " .. write .. " end"
      assert.equal("500000 0\n", drive(driver:format(stream), source))
    end)
  end

  it("that leaves too few descriptors gets an error, not an abort", function()
    for count = 4, 9 do
      local result = command.shell(("ulimit -n %d; exec %s -e ''"):format(count, command.lull))
      assert.is_true(result.code < 128, result.stderr)
    end
  end)
end)
