local calls = require "spec.support.calls"
local command = require "spec.support.command"
local fs = require "lull.fs"
local lull = require "lull"
local process = require "lull.process"
local storage = require "spec.support.storage"
local workers = require "spec.support.workers"

local fails, refuses = calls.fails, calls.refuses

local function sh(line, options)
  return assert(process.run({ "sh", "-c", line }, options))
end

local function spawn(line, options)
  return assert(process.spawn({ "sh", "-c", line }, options or { stdin = "pipe", stdout = "pipe" }))
end

-- Prints its own pid and that of a grandchild, and waits. A `trap` before it holds for both.
local FAMILY = "sleep 100 & echo $$ $!; wait"

local function assert_gone(pids)
  local child, grandchild = pids:match "(%d+) (%d+)"
  assert.is_nil(workers.state_of(child))
  assert.is_true(workers.is_dead(grandchild))
end

describe("process.run", function()
  it("gives the code and both outputs", function()
    assert.same(
      { code = 3, stdout = "a\0b", stderr = "err\n" },
      sh "printf 'a\\0b'; echo err >&2; exit 3"
    )
  end)

  it("gives 128 + n after signal n", function()
    assert.same({ code = 137, signal = 9, stdout = "", stderr = "" }, sh "kill -KILL $$")
  end)

  it("with check, fails on a code other than 0 and quotes the end of stderr", function()
    local function checked(line)
      return process.run({ "sh", "-c", line }, { check = true })
    end
    assert.same({ code = 0, stdout = "a\n", stderr = "b\n" }, checked "echo a; echo b >&2")
    assert.same({ nil, "sh: exited with code 3: no", "EXIT" }, { checked "echo no >&2; exit 3" })
    assert.same({ nil, "sh: killed by signal 9", "EXIT" }, { checked "kill -KILL $$" })
    local _, message = checked "seq 100000 >&2; exit 1"
    assert.matches("^sh: exited with code 1: %.%.%.\n998%d%d\n.*\n100000$", message)
    _, message = checked "yes я | head -n 2000 | tr -d '\\n' >&2; echo >&2; exit 1"
    assert.truthy(utf8.len(message))
    assert.equal(1, process.run({ "false" }, { check = false }).code)
    refuses("option 'check'", process.run, { "true" }, { check = "yes" })
    refuses("unknown option 'check'", process.spawn, { "true" }, { check = true })
  end)

  it("passes each word as it is", function()
    local result = process.run { "printf", "[%s]", "a b", "$HOME", "*", "'; true", "", "я\n", 12 }
    assert.equal("[a b][$HOME][*]['; true][][я\n][12]", result.stdout)
  end)

  it("serves a child that fills both outputs while it reads a large input", function()
    local input = ("0123456789abcde\n"):rep(1 << 18)
    local result = sh("head -c 300000 /dev/zero >&2; tee /dev/stderr", { stdin = input })
    assert.is_true(result.stdout == input)
    assert.is_true(result.stderr == ("\0"):rep(300000) .. input)
  end)

  it("gives no input by default, and does not mind input that is left unread", function()
    assert.equal("", sh("cat").stdout)
    assert.equal("", sh("cat", { stdin = "" }).stdout)
    assert.equal(5, sh("exit 5", { stdin = ("x"):rep(1 << 20) }).code)
  end)

  it("merges the environment", function()
    local result =
      sh('echo "$A|$B|${HOME-unset}|$PATH"', { env = { A = "a=b c", B = 1, HOME = false } })
    assert.equal("a=b c|1|unset|" .. os.getenv "PATH" .. "\n", result.stdout)
  end)

  it("looks for the program in the child's folder and PATH", function()
    local folder <close> = command.folder()
    local cwd = folder / "моя папка"
    storage.shell("cd %s; mkdir -p %s dirs/tool; touch tool", folder.path, cwd)
    storage.shell("cd %s; printf '#!/bin/sh\\npwd' > tool; chmod +x tool", cwd)
    assert.matches("/моя папка\n$", process.run({ "./tool" }, { cwd = cwd }).stdout)
    local search = table.concat({ folder / "none", folder / "dirs", folder.path, cwd }, ":")
    assert.equal(0, process.run({ "tool" }, { env = { PATH = search } }).code)
    assert.equal(0, process.run({ "true" }, { env = { PATH = false } }).code)
    fails("EACCES", "tool", process.run({ "tool" }, { env = { PATH = folder.path } }))
  end)

  it("names the program or folder that is at fault, and keeps no descriptor", function()
    local before = #fs.list "/proc/self/fd"
    fails("ENOENT", "no-such-program", process.run { "no-such-program" })
    fails("ENOENT", "/no/program", process.run { "/no/program" })
    fails("EACCES", "/dev/null", process.run { "/dev/null" })
    fails("ENOENT", "/no/folder", process.run({ "true" }, { cwd = "/no/folder" }))
    fails("E2BIG", "true", process.run { "true", ("x"):rep(1 << 22) })
    sh("cat", { stdin = "x", cwd = "/" })
    assert.is_true(#fs.list "/proc/self/fd" <= before)
  end)

  it("gives no shell to a script that names none", function()
    local folder <close> = command.folder()
    command.write_file(folder / "script", "echo ran")
    storage.shell("chmod +x %s", folder / "script")
    fails("ENOEXEC", folder / "script", process.run { folder / "script" })
  end)

  it("refuses bad arguments", function()
    refuses("bad argument #1 to 'run' (list of strings expected, got string)", process.run, "ls -l")
    refuses("the list is empty", process.run, {})
    refuses("item 2: string expected, got nil", process.run, { "echo", nil, "x" })
    refuses("item 2: contains a NUL", process.run, { "echo", "a\0b" })
    refuses("key 'cwd' in the list: options go in a second", process.run, { "true", cwd = "/" })
    assert.equal(0, process.run(table.pack "true").code)
    refuses("unknown option 'shell'", process.run, { "true" }, { shell = true })
    refuses("'A=B' is not a variable's name", process.run, { "true" }, { env = { ["A=B"] = "" } })
    refuses("'1' is not a variable's name", process.run, { "true" }, { env = { "A=B" } })
    refuses("A: string expected, got boolean", process.run, { "true" }, { env = { A = true } })
    refuses(
      "to 'spawn' (option 'stdin': 'inherit', 'pipe' or",
      process.spawn,
      { "true" },
      { stdin = "stdout" }
    )
  end)

  it("gives the child default signal actions, an empty mask and only three descriptors", function()
    local script = [[
      local open <close> = io.open "/dev/null"
      local process = require "lull.process"
      io.write(process.run({ "grep", "^Sig[BI]", "/proc/self/status" }).stdout)
      io.write(process.run({ "sh", "-c", "ls /proc/$$/fd; true" }).stdout)]]
    local result = command.run {
      "env",
      "--ignore-signal=PIPE,HUP",
      "--block-signal=USR2",
      command.lull,
      "-e",
      script,
    }
    local blocked, ignored, descriptors = result.stdout:match "SigBlk:\t(%x+)\nSigIgn:\t(%x+)\n(.*)"
    assert.equal(0, tonumber(blocked, 16))
    assert.equal(0, tonumber(ignored, 16) & 0x7fffffff)
    assert.equal("0\n1\n2\n", descriptors)
  end)

  it("runs many at once", function()
    local codes = {}
    for code = 1, 30 do
      codes[code] = code
    end
    lull.each(codes, function(code)
      assert.equal(code, sh("exit " .. code).code)
    end)
  end)

  it("holds virtual time to real speed #virtual", function()
    assert.equal("done\n", lull.timeout(600, sh, "sleep 0.05; echo done").stdout)
  end)

  for name, line in pairs {
    ["a child"] = FAMILY,
    ["a child that has left its output to a grandchild"] = "exec 3>&2; sleep 100 & echo $$ $!",
    ["a child that is stopped"] = "sleep 100 & echo $$ $!; kill -STOP $$",
  } do
    it("that is cancelled leaves no grandchild or zombie of " .. name, function()
      local folder <close> = command.folder()
      calls.cancel_when(function()
        return (fs.read(folder / "pids") or ""):find "\n"
      end, sh, "exec > pids; " .. line, { cwd = folder.path })
      assert_gone(command.read_file(folder / "pids"))
    end)
  end

  it("leaves running what the child put in the background", function()
    local pid = sh("sleep 100 > /dev/null 2>&1 & echo $!").stdout:match "%d+"
    collectgarbage()
    assert.is_false(workers.is_dead(pid))
    sh("kill " .. pid)
  end)

  it("starts nothing in a cancelled scope", function()
    local folder <close> = command.folder()
    for _, start in ipairs { process.run, process.spawn } do
      lull.group(function(group)
        group:cancel()
        start { "touch", folder / "file" }
        error "the call returned"
      end)
    end
    assert.same({}, fs.list(folder.path))
  end)
end)

describe("process.spawn", function()
  it("talks to a child through pipes", function()
    local child <close> = spawn 'echo $$; while read -r line; do echo "<$line>"; done; exit 4'
    assert.equal(child.pid, tonumber(child.stdout:read_line()))
    assert.is_nil(child.stderr)
    assert.matches("lull.Process %(sh, pid %d+%)", tostring(child))
    child.stdin:write "one\n"
    assert.equal("<one>", child.stdout:read_line())
    child.stdin:shutdown()
    assert.same({ code = 4 }, child:wait())
    assert.same({ code = 4 }, child:wait())
    fails("EOF", "stdout of sh", child.stdout:read())
  end)

  it("keeps the output of a child that has ended", function()
    local child <close> = spawn("echo out; echo err >&2", { stdout = "pipe", stderr = "stdout" })
    child:wait()
    assert.equal("out\nerr\n", child.stdout:read_all())
  end)

  it("reports a child that no longer reads", function()
    local child <close> = spawn "exit"
    child:wait()
    fails("EPIPE", "stdin of sh", child.stdin:write "x")
  end)

  it("lets a child inherit the standard streams, or have none", function()
    local result = command.run({
      command.lull,
      "-e",
      [[
      local process = require "lull.process"
      local line = { "sh", "-c", "cat; echo err >&2" }
      io.write "first "
      process.spawn(line, { stdin = "null", stdout = "null", stderr = "null" }):wait()
      process.spawn(line):wait()]],
    }, "input")
    assert.same({ code = 0, stdout = "first input", stderr = "err\n" }, result)
  end)

  it("lets a child read the terminal", function()
    local source =
      [[require("lull.process").spawn({ "sh", "-c", "read line; echo got $line" }):wait()]]
    local line = command.quote(command.lull) .. " -e " .. command.quote(source)
    assert.matches(
      "got typed",
      command.run({ "script", "-qec", line, "/dev/null" }, "typed\n").stdout
    )
  end)

  it("reaps only its own children", function()
    local other = assert(io.popen "exit 7")
    local child <close> = spawn "read line; exit 8"
    assert.equal(0, sh("true").code)
    child.stdin:close()
    assert.same({ nil, "exit", 9 }, { os.execute "exit 9" })
    assert.equal(8, child:wait().code)
    assert.same({ nil, "exit", 7 }, { other:close() })
  end)

  for _, program in ipairs { command.lull, "lua5.4" } do
    it("gives a status to " .. program:match "[^/]*$" .. " when SIGCHLD is ignored", function()
      local source = [[
        local result = require("lull").run(require("lull.process").run, { "sh", "-c", "exit 3" })
        print(result.code)]]
      local result = command.run { "env", "--ignore-signal=CHLD", program, "-e", source }
      assert.same({ code = 0, stdout = "3\n", stderr = "" }, result)
    end)
  end

  it("runs 100 children with under 16 threads", function()
    local result = command.script [[
      for _ = 1, 100 do assert(require("lull.process").spawn { "sleep", "100" }) end
      print(#require("lull.fs").list "/proc/self/task")]]
    assert.is_true(tonumber(result.stdout) < 16, result.stdout)
  end)

  it("gives the loop turns in a burst, from one task or from many", function()
    local started, most = 0, 0
    local function start()
      local _ = assert(process.spawn { "true" })
      started = started + 1
    end
    local counter = lull.spawn(function()
      while true do
        local before = started
        lull.sleep(0)
        most = math.max(most, started - before)
      end
    end)
    lull.group(function(group)
      for _ = 1, 40 do
        start()
      end
      for _ = 1, 40 do
        group:spawn(start)
      end
    end)
    counter:cancel()
    assert.equal(80, started)
    assert.is_true(most <= 16, most)
  end)

  it("reaps a child that nobody waits for", function()
    local pid = spawn("read line").pid
    calls.eventually(function()
      collectgarbage()
      return workers.state_of(pid) == nil
    end)
  end)

  describe("wait", function()
    it("serves several tasks, and leaves the child running when cancelled", function()
      local child <close> = spawn "read line; exit $line"
      calls.cancel(child.wait, child)
      local first, second = lull.spawn(child.wait, child), lull.spawn(child.wait, child)
      child.stdin:write "6\n"
      assert.same({ { code = 6 }, { code = 6 } }, { lull.gather(first, second) })
    end)
  end)

  describe("kill", function()
    it("takes a name or a number, and sends SIGTERM by default", function()
      for number, signal in pairs { [1] = "SIGHUP", [9] = "KILL", [10] = 10, [15] = false } do
        local child <close> = assert(process.spawn { "sleep", "100" })
        assert.is_true(child:kill(signal or nil))
        assert.same({ code = 128 + number, signal = number }, child:wait())
        fails("ESRCH", "sleep", child:kill())
        refuses("unknown signal 'SIGNAL'", child.kill, child, "SIGNAL")
      end
    end)
  end)

  describe("close", function()
    it("ends the whole group, and can be repeated", function()
      local child = spawn(FAMILY)
      local pids = child.stdout:read_line()
      assert.is_true(child:close())
      assert_gone(pids)
      assert.is_true(child:close())
      assert.same({ code = 143, signal = 15 }, child:wait())
    end)

    it("gives the child time to clean up", function()
      local child = spawn("trap 'exit 3' TERM; " .. FAMILY)
      child.stdout:read_line()
      child:close()
      assert.same({ code = 3 }, child:wait())
    end)

    it("kills after a second of real time what ignores SIGTERM #virtual", function()
      local stubborn = spawn("trap '' TERM; " .. FAMILY)
      local parent = spawn "trap '' TERM; sleep 100 & trap - TERM; echo $$ $!; wait"
      lull.each({ stubborn, parent }, function(child)
        local pids, start = child.stdout:read_line(), lull.now()
        child:close()
        assert_gone(pids)
        assert.is_true(lull.now() - start > 0.5)
      end)
      assert.same({ 9, 15 }, { stubborn:wait().signal, parent:wait().signal })
    end)

    it("ends what a child that has ended left in its group", function()
      local child = spawn "sleep 100 & echo $$ $!"
      local pids = child.stdout:read_line()
      child:wait()
      child:close()
      assert_gone(pids)
    end)

    it("wakes those who wait for the child or its pipes", function()
      local child = spawn "exec sleep 100"
      local waiter, reader =
        lull.spawn(child.wait, child), lull.spawn(child.stdout.read, child.stdout)
      lull.sleep(0)
      child:close()
      fails("EBADF", "the process is closed", waiter:await())
      fails("EBADF", "closed", reader:await())
    end)

    it("goes on in the background after an error or a cancellation", function()
      local failing, cancelled = spawn("trap '' TERM; " .. FAMILY), spawn(FAMILY)
      local pids = { failing.stdout:read_line(), (cancelled.stdout:read_line()) }
      local next_turn = lull.spawn(lull.now)
      pcall(function()
        local _ <close> = failing
        error "leave"
      end)
      assert.is_false(next_turn:done())
      calls.cancel(cancelled.close, cancelled)
      assert.same({ 9, 15 }, { failing:wait().signal, cancelled:wait().signal })
      calls.eventually(function()
        return workers.is_dead(pids[1]:match "%d+$") and workers.is_dead(pids[2]:match "%d+$")
      end)
    end)
  end)

  for ending, trap in pairs {
    ["return"] = "",
    ["os.exit(0)"] = "trap '' TERM;",
    ["os.exit(0, true)"] = "",
  } do
    it("stops the children of a script that ends by " .. ending, function()
      local result = command.script(([[
        local process = require "lull.process"
        local child = process.spawn({ "sh", "-c", %q }, { stdout = "pipe" })
        print(child.stdout:read_line())
        lull.spawn({ daemon = true }, child.wait, child)
        local options = { stdin = ("x"):rep(1 << 20) }
        lull.spawn({ daemon = true }, process.run, { "sleep", "100" }, options)
        lull.sleep(0)
      ]]):format(trap .. FAMILY) .. ending, "--slow", 0)
      assert.same({ 0, "" }, { result.code, result.stderr })
      local child, grandchild = result.stdout:match "(%d+) (%d+)"
      calls.eventually(function()
        return workers.is_dead(child) and workers.is_dead(grandchild)
      end)
    end)
  end

  it("stops a child while no loop runs", function()
    local result = command.plain_script [[
      local child = lull.run(require("lull.process").spawn, { "sleep", "100" })
      child:close()
      os.execute(("while test -e /proc/%d; do sleep 0.01; done"):format(child.pid))
      print(lull.run(child.wait, child).code)]]
    assert.same({ code = 0, stdout = "143\n", stderr = "" }, result)
  end)
end)
