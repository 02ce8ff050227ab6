local command = require "spec.support.command"

-- What a session with these lines prints on stdout after the version, without its prompts.
local function converse(...)
  local words = { command.lull, "-e", "_PROMPT, _PROMPT2 = '', ''", "-i" }
  local result = command.run(words, table.concat({ ... }, "\n") .. "\n")
  assert.equal(0, result.code, result.stderr)
  return result.stdout:gsub("^.-\n", ""):gsub("\n*$", ""), result.stderr
end

describe("the REPL", function()
  it("prompts and prints as lua5.4 does", function()
    local input = '1 + 1, "a", nil\nx = 3\n=x\nif x then\nprint "yes"\nend\nmath.abs(-1);\n'
    local result = command.run({ command.lull, "-i" }, input)
    assert.equal("> 2\ta\tnil\n> > 3\n> >> >> yes\n> > \n", (result.stdout:gsub("^.-\n", "")))
  end)

  it("uses _PROMPT and _PROMPT2", function()
    local result = command.run({ command.lull, "-e_PROMPT='a:' _PROMPT2='b:'", "-i" }, "do\nend\n")
    assert.matches("\na:b:a:\n$", result.stdout)
  end)

  it("has lull, and lets a line wait while other tasks go on", function()
    local lines = { "q = lull.queue()", "lull.spawn(function() q:put(7) end);", "q:get()" }
    assert.equal("7", (converse(table.unpack(lines))))
  end)

  it("continues an unfinished expression, string or comment", function()
    assert.equal("3\na\nb\n4", (converse("1 +", "2", "[[a", "b]]", "--[[", "]] 4 -- four")))
  end)

  it("reads lines that end in CRLF", function()
    assert.equal("3", (converse("x = 1 +\r", "2\r", "x\r")))
  end)

  it("goes on after an error, which shows the line's stack and none of its own", function()
    local output, errors = converse('function f() error "boom" end', "f()", "1 1", "42")
    assert.equal("42", output)
    assert.matches("stdin:1: boom.*stdin:1: in function 'f'.*stdin:1: in .*near '1'", errors)
    assert.no.matches("repl", errors)
    assert.no.matches("chunk'", errors)
  end)

  it("complains of a chunk that the end of input cuts short", function()
    assert.matches("near <eof>", (select(2, converse "do")))
  end)

  it("works after a line has taken the names of standard globals", function()
    local clobber = "type, table, load, next, ipairs, math, select, debug, tostring = 1"
    assert.equal("{ 1, a = 2 }", (converse(clobber, "local t = { 1, a = 2 }", "t")))
  end)

  it("cancels only the line in a deadlock", function()
    local output, errors = converse(
      "q = lull.queue()",
      "task = lull.spawn(q.get, q)",
      "lull.event():wait()",
      "q:put(5)",
      "task:await()"
    )
    assert.equal("5", output)
    assert.matches("deadlock.*the line was cancelled", errors)
  end)

  it("cancels the tasks at the end of input, and lets them clean up", function()
    local output = converse(
      "function bye() lull.sleep(0) print 'bye' end",
      "lull.spawn(function() local _ <close> = lull.defer(bye) lull.sleep(math.huge) end);",
      "lull.sleep(0)"
    )
    assert.equal("\nbye", output)
  end)

  it("starts after the script, with its tasks alive", function()
    local code = "local lull = require 'lull' task = lull.spawn(lull.sleep, math.huge)"
    assert.matches(
      "> pending\n",
      command.run({ command.lull, "-e", code, "-i" }, "task:status()").stdout
    )
  end)

  it("has commands", function()
    local output, errors = converse(
      "lull.spawn({ name = 'sleeper' }, lull.sleep, math.huge);",
      ".tasks",
      ".help",
      ".nope",
      ".5",
      ".exit",
      "print 'never'"
    )
    assert.matches("sleeper.*Ctrl%-D.*\n0%.5$", output)
    assert.matches("unknown command '.nope'", errors, 1, true)
  end)

  it("keeps the last result in _, which is no global", function()
    assert.equal(
      "2\t3\n20\n21\tnil",
      (converse("2, 3", "x = 1", "_ * 10", "error()", "_ + 1, _G._"))
    )
    assert.equal("1\n1", (converse("local _ <close> = nil", "_, x = 5, 6", "1", "_")))
  end)

  it("leaves a global _ alone", function()
    assert.equal("1\n2\nmine\n3\n3", (converse("1", "_ = 'mine'", "2", "_", "_ = nil", "3", "_")))
  end)

  it("describes a call, a module or a type from its annotations", function()
    for topic, pattern in pairs {
      ["lull.queue"] = "^lull.queue%(maxsize%)\n  A new queue.*returns queue.*order%?: ",
      ["queue()"] = "^lull.queue%(",
      ["Queue:get"] = "^Queue:get%(%)\n  Takes an item",
      ["queue:get"] = "^Queue:get",
      ["q:put"] = "^Queue:put",
      ["fs.open"] = "^fs.open%(",
      ["lull.net"] = "^lull.net\n.*Calls: .*connect",
      ["lull.version"] = "version: string",
    } do
      assert.matches(pattern, (converse("local q = lull.queue()", ".help " .. topic)))
    end
    local _, errors = converse(".help lull.gath", ".help %[")
    assert.matches("try .help lull.gather, lull.gather_settled\n.*no help on '%%%['", errors)
  end)

  it("lists the tasks by CPU time", function()
    local output = converse(
      "function work(s) s = os.clock() + s repeat until os.clock() > s lull.sleep(math.huge) end",
      "for i = 1, 30 do lull.spawn({ name = 'idle' }, work, 0) end",
      "lull.spawn({ name = 'busy' }, work, 0.2) lull.sleep(0)",
      ".top"
    )
    assert.matches(
      "^ *CPU time +share +task\n +%d+%.%d+ s +%d+%% +busy\n.*\n%.%.%. %d+ more$",
      output
    )
  end)

  describe("keeps a local", function()
    it("for later lines, and out of the globals", function()
      assert.equal("1\t2\tnil", (converse("local x, y = 1, 2", "x, y, _G.x")))
    end)

    it("as one variable, shared with the functions that use it", function()
      local lines = { "local n = 0 local function up() n = n + 1 end", "n = 10", "up()", "n" }
      assert.equal("11", (converse(table.unpack(lines))))
    end)

    it("that shadows an older one", function()
      local lines = { "local x = 1", "function f() return x end", "local x = x + 1", "x, f()" }
      assert.equal("2\t1", (converse(table.unpack(lines))))
    end)

    it("that is constant, or nil", function()
      assert.equal("5\tnil", (converse("z = 1", "local k <const> = 5", "local z", "k, z")))
    end)

    it("only if it is at the top of its line", function()
      assert.equal("nil", (converse("do local inner = 1 end", "inner")))
    end)

    it("past Lua's limit of 200", function()
      local lines = {}
      for index = 1, 300 do
        lines[index] = ("local v%d = %d"):format(index, index)
      end
      lines[301] = "v1 + v300"
      assert.equal("301", (converse(table.unpack(lines))))
    end)
  end)

  describe("prints a table", function()
    it("as a constructor, with its keys in order", function()
      assert.equal(
        [[{ 1, "a\n\x00é", [9] = {}, a = { true }, ["end"] = 1, ["x y"] = "\xFF" }]],
        (converse [[{ 1, "a\n\0é", ["x y"] = "\255", ["end"] = 1, a = { true }, [9] = {} }]])
      )
    end)

    it("over several lines if it is wide", function()
      local word = ("x"):rep(40)
      assert.equal(
        ('{\n  a = "%s",\n  b = { "%s" },\n}'):format(word, word),
        (converse(("{ a = %q, b = { %q } }"):format(word, word)))
      )
    end)

    it("that holds itself", function()
      assert.equal("{ me = <cycle> }", (converse("t = {} t.me = t", "t")))
    end)

    it("through its __tostring", function()
      assert.equal(
        "{ mine }",
        (converse "{ setmetatable({}, { __tostring = load 'return [[mine]]' }) }")
      )
    end)

    it("only in part if it is huge", function()
      assert.matches(
        "100,\n  ... 99900 more,\n}$",
        (converse("t = {} for i = 1, 1e5 do t[i] = i end", "t"))
      )
      local shared = converse("t = {} for _ = 1, 50 do t = { t, t, t, t, t, t, t, t } end", "t")
      assert.is_true(#shared < 30000)
    end)
  end)
end)
