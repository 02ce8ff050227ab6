local command = require "spec.support.command"

local lull = command.run({ "realpath", command.lull }).stdout:gsub("\n$", "")

-- Runs a line of shell in a folder that holds `files`, with $LUA as the interpreter.
local function run_in(files, line, interpreter)
  local folder <close> = command.folder()
  for name, text in pairs(files) do
    if name:find "/" then command.run { "mkdir", "-p", folder / name:match "^(.*)/" } end
    command.write_file(folder / name, text)
  end
  local prelude = "cd %s; unset LUA_INIT LUA_PATH; LUA=%s; "
  return command.shell(
    prelude:format(command.quote(folder.path), command.quote(interpreter or lull)) .. line
  )
end

describe("the command does as lua5.4 with", function()
  local files = {
    ["args.lua"] = [[
      local first = 0
      while arg[first - 1] do first = first - 1 end
      print(first, #arg, table.concat(arg, "|", first + 1), select("#", ...), ...)
    ]],
    ["mod.lua"] = "print('loading', ...) return { name = 'mod' }",
    ["lib/far.lua"] = "return 'far'",
    ["-"] = "print 'the file named dash'",
    ["saved как есть.lua"] = "\u{FEFF}#!/bin/lull\r\nprint(debug.getinfo(1).currentline)\r\n",
    ["main.lua"] = "print(pcall(debug.getlocal, 4, 1) and 'required' or 'run')",
  }
  for _, line in ipairs {
    "$LUA args.lua a '' 'b c' -e --seed",
    "$LUA -E -W -- args.lua --",
    "$LUA -e 'x = 1' '-eprint(x, ...)' -e 'arg[1] = [[changed]]' args.lua a",
    "$LUA -e 'print(#arg, arg[1], lull)'",
    "$LUA - a b <args.lua",
    "$LUA <args.lua",
    "$LUA -W <args.lua",
    "$LUA -e 'print(1)' <args.lua",
    "$LUA -- -",
    "$LUA -l mod -lm=mod -e 'print(mod.name, m == mod)'",
    "$LUA -l lpeg -e 'print(lpeg.match(lpeg.P [[a]], [[a]]))'",
    "$LUA saved*",
    "$LUA main.lua",
    "echo input | $LUA -e 'print(io.read())'",
    "LUA_PATH='lib/?.lua;;' $LUA -e 'print(require [[far]], package.path)'",
    "LUA_CPATH='x/?.so' LUA_PATH_5_4='y/?.lua' $LUA -e 'print(package.cpath, package.path)'",
    "LUA_INIT='print(arg[0])' $LUA args.lua",
    "LUA_INIT='print(1)' LUA_INIT_5_4=@mod.lua $LUA -e ''",
    "LUA_INIT='print(1)' LUA_PATH=x $LUA -E -e 'print(package.path)'",
    "$LUA -e 'warn [[off]]' -W -e 'warn [[on]]' 2>&1",
    "$LUA -e 'setmetatable({}, { __gc = function() print [[closed]] end })'",
    "$LUA -e 'io.write [[pending]] os.exit(7)'",
    "$LUA -e 'print(1) return 3'",
    "$LUA -e 'print(1) error [[x]]' -e 'print(2)' args.lua",
    "$LUA -e 'print(1)' -l missing args.lua",
    "$LUA -e 'print(1) arg = nil' args.lua",
  } do
    it(line, function()
      local expected, result = run_in(files, line, "lua5.4"), run_in(files, line)
      assert.not_equal("", expected.stdout)
      assert.same({ expected.code, expected.stdout }, { result.code, result.stdout })
    end)
  end
end)

describe("the command", function()
  it("prints its version and Lua's, and then reads no input", function()
    for _, flag in ipairs { "-v", "--version" } do
      local result = command.run({ lull, flag }, "print 'input'")
      assert.equal(0, result.code)
      assert.matches("^lull %d+%.%d+%.%d+  Lua 5%.4[^\n]*\n$", result.stdout)
    end
  end)

  it("lists in --help the flags that the manual and the man page have", function()
    local result = command.run { lull, "--help" }
    assert.equal(0, result.code)
    local page, man = command.read_file "docs/command.md", command.read_file "docs/lull.1"
    local count = 0
    for flag in result.stdout:gmatch " (%-%-?%a[%a-]*)" do
      count = count + 1
      assert.matches("`" .. flag, page, 1, true)
      assert.matches(flag:gsub("%-", "\\-"), man, 1, true)
    end
    assert.equal(21, count)
  end)

  it("lets LUA_INIT, -l, -e and the script wait, in one task", function()
    local step = "local lull = require 'lull' lull.sleep(1) task = task or lull.current() "
      .. "print(lull.now(), task == lull.current())"
    local line = 'LUA_INIT=@step.lua $LUA --virtual-time -l step -e "$(cat step.lua)" step.lua'
    local result = run_in({ ["step.lua"] = step }, line)
    assert.equal("1.0\ttrue\n2.0\ttrue\n3.0\ttrue\n4.0\ttrue\n", result.stdout)
  end)

  it("waits for the tasks that the script spawns", function()
    local result =
      command.script("lull.spawn(function() lull.sleep(9) print 'late' end)", "--virtual-time")
    assert.same({ code = 0, stdout = "late\n", stderr = "" }, result)
  end)

  it("searches the script's folder last, also through a link", function()
    local result = run_in({
      ["my app/main.lua"] = "print(require 'near', require 'pack', (require 'both'))",
      ["my app/near.lua"] = "return 'near'",
      ["my app/pack/init.lua"] = "return 'pack'",
      ["my app/both.lua"] = "return 'beside'",
      ["both.lua"] = "return 'path'",
    }, "$LUA 'my app/main.lua'; ln -s 'my app/main.lua' link; $LUA link")
    assert.equal(("near\tpack\tpath\n"):rep(2), result.stdout)
  end)

  it("passes --seed on, in either form", function()
    local function draw(...)
      return command.script("print(math.random(1 << 40))", ...).stdout
    end
    assert.equal(draw("--seed", "-7"), draw "--seed=-7")
    assert.not_equal(draw("--seed", "7"), draw("--seed", "8"))
  end)

  it("passes --slow, --timeline and --trace on", function()
    local files =
      { ["a.lua"] = "local l = require 'lull' l.spawn(l.sleep, 0) l.blocking_sleep(0.5)" }
    local function run(flags)
      return run_in(files, "$LUA --virtual-time " .. flags)
    end
    assert.matches("blocked", run("--slow 0.4 a.lua").stderr)
    assert.equal("", run("--slow 0.6 a.lua").stderr)
    assert.matches("running", run("--slow=0 --timeline a.lua").stderr)
    assert.matches('"ph"', run("--trace t.json a.lua; cat t.json").stdout)
  end)
end)

describe("the command exits", function()
  local function count(text, word)
    return select(2, text:gsub(word, ""))
  end

  it("with 1 after an error, which it prints once with its stack", function()
    local result = command.script "\nlocal function f() error 'boom' end\nf()"
    assert.equal(1, result.code)
    assert.matches("^lull: .*script.lua:2: boom\n.*script.lua:3: in main chunk", result.stderr)
    assert.equal(1, count(result.stderr, "boom"))
  end)

  it("with 1 after a failure never awaited, whose message alone it repeats", function()
    local result =
      command.script "local kept = lull.spawn(function() error 'boom' end) lull.sleep(0)"
    assert.equal(1, result.code)
    assert.matches("\nlull: failed: [^\n]*script.lua:1: boom\n$", result.stderr)
    assert.equal(1, count(result.stderr, "stack traceback"))
  end)

  for source, message in pairs {
    ["lull.queue():get()"] = "deadlock",
    ["x = = 1"] = "script.lua:1: unexpected symbol near '='",
    ["lull.sleep 'soon'"] = "script.lua:1: bad argument #1 to 'sleep'",
    ["local function f() return 1 + f() end lull.spawn(f):await()"] = "stack overflow",
    ["error(setmetatable({}, { __tostring = function() return 'told' end }))"] = "told",
    ["error(setmetatable({}, { __tostring = error }))"] = "table",
    ["error()"] = "nil",
  } do
    it("with 1 and the cause after " .. source, function()
      local result = command.script(source)
      assert.equal(1, result.code)
      assert.matches(message, result.stderr, 1, true)
    end)
  end

  for line, message in pairs {
    ["$LUA missing.lua"] = "^lull: cannot open missing.lua[^\n]*\n$",
    ["$LUA --explore 3 missing.lua"] = "^lull: cannot open missing.lua[^\n]*\n$",
    ["$LUA ."] = "^lull: cannot read %.[^\n]*\n$",
    ["$LUA -e 'x ='"] = "^lull: %(command line%):1: unexpected symbol near <eof>\n$",
    ["echo 'error [[boom]]' | $LUA"] = "stdin:1: boom",
    ["$LUA -e 'for n = 40, 0, -1 do arg[1 << n] = n end' /dev/null"] = "too many arguments",
    ["$LUA --trace no/t.json -e ''"] = "no/t.json",
  } do
    it("with 1 and the cause after " .. line, function()
      local result = run_in({}, line)
      assert.equal(1, result.code)
      assert.matches(message, result.stderr)
    end)
  end

  for flags, message in pairs {
    ["--nope"] = "unrecognized option '--nope'",
    ["-ix"] = "unrecognized option '-ix'",
    ["--seeds 1"] = "unrecognized option '--seeds'",
    ["--timeline=1"] = "unrecognized option '--timeline=1'",
    ["-e"] = "'-e' needs an argument",
    ["--trace --timeline"] = "'--trace' needs an argument",
    ["--trace script.lua"] = "'--trace' needs a JSON file to write, not 'script.lua'",
    ["--seed 1.5"] = "'--seed' needs an integer, not '1.5'",
    ["--seed 99999999999999999999"] = "'--seed' needs an integer",
    ["--seed="] = "'--seed' needs an integer, not ''",
    ["--slow -1"] = "'--slow' needs 0 or more seconds, not '-1'",
    ["--slow nan"] = "'--slow' needs 0 or more seconds, not 'nan'",
    ["--explore 0 a.lua"] = "'--explore' needs a count of 1 or more, not '0'",
    ["--explore 2 --seed 1 a.lua"] = "leave out '--seed'",
    ["--explore 2"] = "needs a script file",
    ["--explore 2 -i a.lua"] = "no '-i'",
    ["--explore 2 <(echo)"] = "from a pipe",
  } do
    it("with 2 after " .. flags, function()
      local result = run_in({}, "$LUA " .. flags)
      assert.same({ 2, "" }, { result.code, result.stdout })
      assert.matches(message, result.stderr, 1, true)
      assert.matches("lull --help", result.stderr, 1, true)
    end)
  end

  local cleanup = "local _ <close> = lull.defer(function() lull.sleep(0) print 'clean' end) "
  for source, code in pairs {
    ["lull.exit(9)"] = 9,
    ["io.popen 'kill -INT $PPID':close() lull.sleep(600)"] = 130,
    ["io.popen 'kill -TERM $PPID':close() lull.sleep(600)"] = 143,
  } do
    it(("with %d, after cleanup, after %s"):format(code, source), function()
      local result = command.script(cleanup .. source)
      assert.same({ code, "clean\n" }, { result.code, result.stdout })
    end)
  end
end)

describe("--explore", function()
  it("runs each seed in virtual time and a fresh state, with the same input", function()
    local source =
      "lull.sleep(600) runs = (runs or 0) + 1 print(runs, io.read(), math.random(1 << 40))"
    local files = { ["a.lua"] = "local lull = require 'lull' " .. source, input = "line\n" }
    local result = run_in(files, "$LUA --explore 3 a.lua <input")
    local replays =
      run_in(files, "for n in 1 2 3; do $LUA --virtual-time --seed $n a.lua <input; done")
    assert.matches("^1\tline\t%d+\n", result.stdout)
    assert.same({ code = 0, stdout = replays.stdout, stderr = "lull: 3 seeds passed\n" }, result)
  end)

  it("stops at the first failure, and prints a command that replays it", function()
    local files =
      { ["it's mine.lua"] = "print(math.random(1 << 40), ...) assert(math.random(9) > 1)" }
    local line = [[$LUA --slow 1 --explore=500 it* '' 'a "$b" `c`' '*' --explore >out 2>err
      echo $?; wc -l <out; tail -n 1 out; eval "$(tail -n 1 err)"; echo $?; cat err]]
    local output = run_in(files, line).stdout
    local runs, found, replayed, seed =
      output:match "^1\n(%d+)\n(.-)\n(.-)\n1\n.*seed (%d+) of 500 failed"
    assert.matches('^%d+\t\ta "$b" `c`\t%*\t%-%-explore$', found)
    assert.same({ runs, found }, { seed, replayed })
  end)

  it("goes on after os.exit(0), and names the seed after any other end", function()
    assert.equal("xxx", command.script("io.write 'x' os.exit(0)", "--explore", 3).stdout)
    local sources = { "os.exit(5)", "lull.event():wait()", "os.execute 'kill -KILL $PPID'" }
    for _, source in ipairs(sources) do
      local result = command.script(source, "--explore", 3)
      assert.equal(1, result.code)
      assert.matches("seed 1 of 3 failed.*%-%-virtual%-time %-%-seed 1 ", result.stderr)
    end
  end)

  it("blames no seed when the reader of its output goes away", function()
    local line = "env --default-signal %s --explore 3 -e %s | head -n 1; exit ${PIPESTATUS[0]}"
    local source = command.quote "for _ = 1, 1e6 do print 'y' end"
    assert.same(
      { code = 141, stdout = "y\n", stderr = "lull: stopped at seed 1 of 3\n" },
      command.shell(line:format(command.quote(command.lull), source))
    )
  end)

  it("passes SIGTERM on to the run, and waits for its cleanup", function()
    local source = [[
      local lull = require "lull"
      local _ <close> = lull.defer(function() print "clean" end)
      os.execute("kill " .. ...)
      lull.sleep(math.huge)
    ]]
    local result = run_in({ ["a.lua"] = source }, "exec $LUA --explore 5 a.lua $$")
    assert.same(
      { code = 143, stdout = "clean\n", stderr = "lull: stopped at seed 1 of 5\n" },
      result
    )
  end)
end)
