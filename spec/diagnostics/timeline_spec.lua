local command = require "spec.support.command"
local run = require "spec.support.report"
local terminal = require "spec.support.terminal"

local function gather(sleep)
  return ([[lull.gather(
    lull.spawn({ name = "alpha" }, %s, 2),
    lull.spawn({ name = "beta" }, %s, 2))]]):format(sleep, sleep)
end

-- The lines of the chart that `source` draws in so many columns.
local function chart(source, columns)
  local result = run(source, "--timeline", "COLUMNS=" .. (columns or ""))
  local lines = {}
  for line in assert(result.stderr:match "lull: timeline.*", result.stderr):gmatch "[^\n]+" do
    lines[#lines + 1] = line
  end
  return lines, result
end

local function widest(lines)
  local width = 0
  for _, line in ipairs(lines) do
    width = math.max(width, utf8.len(line))
  end
  return width
end

describe("--timeline", function()
  it("shows blocking jobs as a staircase", function()
    assert.same({
      "lull: timeline of 3 tasks",
      "      0                     2.00 s                4.00 s    blocking     held up",
      "main  |................................................|",
      "alpha #########################                               2.00 s",
      "beta  -------------------------#########################      2.00 s      2.00 s",
      "= running   | ran briefly   . waiting   - ready but held up   # blocking",
    }, (chart(gather "lull.blocking_sleep")))
  end)

  it("shows waiting jobs side by side", function()
    local bar = "|" .. ("."):rep(48) .. "|"
    local lines = chart(gather "lull.sleep")
    assert.same(
      { "main  " .. bar, "alpha " .. bar, "beta  " .. bar },
      { table.unpack(lines, 3, 5) }
    )
  end)

  it("shows a sleeper as held up from its deadline on", function()
    local lines = chart [[lull.spawn({ name = "pulse" }, lull.sleep, 1)
      lull.sleep(0) lull.blocking_sleep(2)]]
    assert.matches("^pulse |" .. ("%."):rep(24) .. ("%-"):rep(25) .. " +1.00 s$", lines[4])
  end)

  it("shows a block however small a part of the run it is", function()
    local lines = chart "lull.sleep(86400) lull.blocking_sleep(0.2) lull.sleep(86400)"
    assert.matches("^main |%.+#%.+| +200 ms$", lines[3])
  end)

  for columns, width in pairs { [10] = 40, [40] = 40, [79] = 79, [80] = 80, [999] = 200 } do
    it(("takes %d columns when COLUMNS is %d"):format(width, columns), function()
      local source = [[for _, name in ipairs { ("я"):rep(300), "a\nb", "twin", "twin" } do
        lull.spawn({ name = name }, lull.blocking_sleep, 5000) end]]
      assert.equal(width, widest((chart(source, columns))))
    end)
  end

  it("lines up the rows of wide characters", function()
    local lines = chart [[lull.spawn({ name = "任务一" }, lull.sleep, 1) lull.sleep(1)]]
    assert.same({ "main   |", "任务一 |" }, { lines[3]:match "^.-|", lines[4]:match "^.-|" })
  end)

  it("numbers the tasks that share a name", function()
    local lines = chart "for _ = 1, 2 do lull.spawn(function() end) end"
    local function name(row)
      return lines[row]:match "^(.-) +|"
    end
    assert.same({ "main", "app.lua:1 #2", "app.lua:1 #3" }, { name(3), name(4), name(5) })
  end)

  it("gives rows to the first tasks and to a later one that blocks, and one to the rest", function()
    local lines = chart [[for _ = 1, 5000 do lull.spawn(lull.sleep, 1) end
      lull.spawn({ name = "hog" }, lull.blocking_sleep, 1)]]
    assert.equal("lull: timeline of 5002 tasks", lines[1])
    assert.equal(45, #lines)
    assert.matches("^hog +#+ +1.00 s$", lines[43])
    assert.matches("^4961 more ", lines[44])
  end)

  local endings = { ["error 'oh'"] = 1, ["lull.event():wait()"] = 1, ["os.exit(7)"] = 7 }
  for ending, code in pairs(endings) do
    it("is drawn after " .. ending, function()
      local lines, result = chart("lull.sleep(1) " .. ending)
      assert.same({ code, "" }, { result.code, result.stdout })
      assert.matches("^main |%.+|$", lines[3])
    end)
  end

  it("is an option of lull.run, for that run alone", function()
    local result = command.plain_script "lull.run({ timeline = true }, os.time) lull.run(os.time)"
    assert.equal(1, select(2, result.stderr:gsub("timeline of 1 task\n", "")))
  end)
end)

describe("--timeline on a terminal", function()
  local function draw(prefix, suffix)
    local source = "lull.spawn(lull.sleep, 1) lull.blocking_sleep(1)"
    local line = "unset COLUMNS NO_COLOR; %s %s --virtual-time --slow 0 --timeline -l lull -e %s %s"
    local screen <close> = terminal(
      line:format(prefix, command.quote(command.lull), command.quote(source), suffix or "")
    )
    local text = screen:expect "%[exit 0"
    return text, screen:tmux("capture-pane", "-p", "-e"):find "\27%[[%d;]*31m#" ~= nil
  end

  it("takes its width", function()
    assert.equal(60, #draw("stty cols 60;"):match "\n( +0 [^\n]*)")
  end)

  it("has colour", function()
    assert.is_true((select(2, draw "")))
    assert.is_true((select(2, draw "NO_COLOR=")))
  end)

  it("has none under NO_COLOR, on a dumb terminal, or through a pipe", function()
    assert.is_false((select(2, draw "NO_COLOR=1")))
    assert.is_false((select(2, draw "TERM=dumb")))
    assert.is_false((select(2, draw("", "2>&1 | cat"))))
  end)
end)
