local command = require "spec.support.command"
local skip = require "spec.support.skip"

-- `slow` passes unless `quick` is held back for 30 steps, and then does as `%s` says.
local RACE = [[local lull = require "lull"
  local is_set = false
  local quick = lull.spawn({ name = "quick" }, function()
    lull.sleep(0)
    is_set = true
  end)
  lull.spawn({ name = "slow" }, function()
    for _ = 1, 30 do lull.sleep(0) end
    %s
  end):await()
  quick:await()
]]

-- Runs a line of shell beside a.lua, with $LULL for the command.
local function run(source, line)
  local folder <close> = command.folder()
  command.write_file(folder / "a.lua", source)
  local start = ("LULL=$(realpath %s); cd %s; "):format(command.quote(command.lull), folder.path)
  return command.shell(start .. line)
end

local function explore(source)
  return run(source, "$LULL --explore 100 a.lua")
end

describe("--explore", function()
  it("finds a race that needs a long hold, tells it, and prints commands that replay it", function()
    local result = run(
      RACE:format "assert(is_set, 'too early')",
      [[$LULL --explore 100 a.lua 2>err; echo $?; cat err >&2
        grep -e --seed err | while read -r line; do eval "$line" 2>&1 | grep -cm1 early; done]]
    )
    assert.equal("1\n1\n1\n", result.stdout)
    assert.matches("%-%-seed %d+ %-%-choices all a.lua\n", result.stderr)
    assert.matches(
      "1 departure from the plain run:\n  1. task 'slow' ran before 'quick' at a.lua:%d, "
        .. "which was held back for %d+ turns\n  and then: [^\n]*too early\n",
      result.stderr
    )
  end)

  it("tells tasks of one name apart by their numbers", function()
    local result = explore [[local first
      for n = 1, 2 do require("lull").spawn(function() first = first or n end) end
      require("lull").sleep(1)
      assert(first == 1)]]
    assert.matches("task 'a.lua:2' #3 ran before 'a.lua:2' #2", result.stderr, 1, true)
  end)

  it("leaves a plain seed to shuffle only", function()
    local line = "for n in 2 3 4 5 7 8 9 10; do $LULL --seed $n a.lua || exit; done"
    assert.equal(0, run(RACE:format "assert(is_set)", line).code)
  end)

  it("shows no output of the runs that shrink, and keeps the trace of the seed", function()
    local result = run(
      "print 'ran' " .. RACE:format "assert(is_set)",
      [[$LULL --trace t.json --explore 100 a.lua 2>err | wc -l; cat err >&2; mv t.json first.json
        eval "$(grep -m1 -e --seed err)" &>/dev/null; cmp <(wc -l <t.json) <(wc -l <first.json)]]
    )
    assert.same({ 0, result.stderr:match "seed (%d+) of" .. "\n" }, { result.code, result.stdout })
  end)

  for name, ending in pairs {
    exits = "os.exit(7)",
    ["is killed"] = "os.execute 'kill -KILL $PPID'",
    deadlocks = "lull.event():wait()",
  } do
    it("shrinks a run that " .. name, function()
      local result = explore(RACE:format("if not is_set then " .. ending .. " end"))
      assert.equal(1, result.code)
      assert.matches("it takes 1 departure", result.stderr)
    end)
  end

  -- Seed 1 reorders the tasks, and so only the plain run, which shrinking tries first, differs.
  for name, plain in pairs { hangs = "while true do end", ["fails otherwise"] = "error 'other'" } do
    it("passes over a run that " .. name, function()
      local result = explore(([[local lull, order = require "lull", ""
        for n = 1, 6 do lull.spawn(function() order = order .. n end) end lull.sleep(1)
        if order == "123456" then %s end
        error "out of order"]]):format(plain))
      assert.matches("it takes 1 departure.*and then: a.lua:4: out of order", result.stderr)
    end)
  end

  it("says when the order plays no part", function()
    local result = explore "require('lull').each({ 1, 2, 3, 4, 5, 6 }, type) error 'always'"
    assert.matches("with no departure from the plain run.*%-%-choices none", result.stderr)
  end)

  it("starves no task, and lets no time pass while one is held", function()
    local result = run(
      [[local lull = require "lull"
      local is_done = false
      lull.timeout(0.001, lull.gather, function()
        for _ = 1, 20 do lull.sleep(0) end
        is_done = true
      end, function()
        while not is_done do lull.sleep(0) end
      end)
      assert(lull.now() == 0)
      lull.gather(function()
        for _ = 1, 50 do lull.blocking_sleep(1) lull.sleep(0) end
      end, function()
        lull.timeout(10, lull.sleep, 0)
      end)]],
      "$LULL --slow 0 --explore 25 a.lua"
    )
    assert.equal("lull: 25 seeds passed\n", result.stderr)
  end)
end)

describe("--choices", function()
  for _, flags in ipairs {
    "--choices all",
    "--choices all --explore 3",
    "--seed 1 --choices ''",
    "--seed 1 --choices h12-3",
    "--seed 1 --choices h0123456789-1,",
    "--seed 1 --choices h0123456789-99999999999999999999",
  } do
    it("is refused in " .. flags, function()
      local result = run("", "$LULL " .. flags .. " a.lua")
      assert.equal(2, result.code)
      assert.matches("'--choices' needs", result.stderr, 1, true)
    end)
  end

  it("ignores a choice that the run never meets", function()
    local line = "$LULL --seed 1 --choices h0123456789-18446744073709551615,a0123456789-2 a.lua"
    assert.equal(0, run(RACE:format "assert(is_set)", line).code)
  end)
end)

describe("lull.explore", function()
  it("shrinks in silence, changes nothing by it, and gives the call that replays", function()
    local result = command.plain_script(([[local runs = 0
      local function race() runs = runs + 1 io.write "." %s end
      local _, message = pcall(lull.explore, 100, race)
      assert(message:find("^seed " .. runs .. " failed"), message)
      local replay = load(message:match "replay it with (.*)", "", "t", { lull = lull, fn = race })
      print(#("."):rep(runs), message, select(2, pcall(replay)))
    ]]):format(RACE:format "assert(is_set, 'too early')"))
    local dots, runs = result.stdout:match "^(%.+)(%d+)\t"
    assert.equal(#dots - 1, tonumber(runs))
    assert.matches(
      "1 departure.*'slow' ran before 'quick'.*choices = .*too early\n$",
      result.stdout
    )
  end)

  local it_forks = skip.under("thread", "it starts no thread in a fork of a process that has some")
  it_forks("shrinks a function that uses workers, and leaves the caller's own working", function()
    local result = command.plain_script(([[
      local function work()
        return lull.to_thread(function() return 1 end), lull.to_process(function() return 2 end)
      end
      print(select(2, pcall(lull.explore, 100, function() work() %s end)))
      print(lull.run(work))
    ]]):format(RACE:format "assert(is_set)"))
    assert.matches("it takes 1 departure.*\n1\t2\n$", result.stdout)
  end)

  it("refuses choices that it did not print, or that lack their seed", function()
    for _, options in ipairs { "{ seed = 1, choices = 'x' }", "{ choices = 'none' }" } do
      local result = command.plain_script("lull.run(" .. options .. ", print)")
      assert.matches("script.lua:1: .*option 'choices'", result.stderr)
    end
  end)
end)
