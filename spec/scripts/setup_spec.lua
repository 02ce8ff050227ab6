local command = require "spec.support.command"

local root = command.shell("pwd").stdout:gsub("\n$", "")

describe("scripts/run.sh", function()
  it("adds nothing to a script's output, and leaves it the folder, input and status", function()
    local folder <close> = command.folder()
    command.write_file(
      folder / "мой скрипт.lua",
      'io.write(arg[1], io.read "a") os.exit(7)'
    )
    local line = ("cd %s && %s 'мой скрипт.lua' 'two words, '"):format(
      command.quote(folder.path),
      command.quote(root .. "/scripts/run.sh")
    )
    assert.same(
      { code = 7, stdout = "two words, input", stderr = "" },
      command.shell(line, "input")
    )
  end)
end)

describe("scripts/test.sh", function()
  -- Runs a folder with a spec file for each source. `line` is the command, with %s for the script.
  local function run_specs(line, ...)
    local folder <close> = command.folder()
    for index, source in ipairs { ... } do
      command.write_file(folder / ("файл %d_spec.lua"):format(index), source)
    end
    local result = command.shell(
      ("unset LULL_STRICT LULL_SKIP LULL_JOBS; cd %s && %s"):format(
        command.quote(folder.path),
        line:format(command.quote(root .. "/scripts/test.sh"))
      )
    )
    local outcome = { result.code, result.stdout:match "(%d+ passed, %d+ failed)\n$" }
    return outcome, result.stderr, result.stdout
  end

  local function run_spec(source)
    return run_specs("%s *_spec.lua", source)
  end

  local passing = 'it("passes", function() end) '

  it("ends with the count of tests", function()
    assert.same({ 0, "2 passed, 0 failed" }, (run_spec(passing:rep(2))))
  end)

  it("counts failures, and errors outside any test", function()
    local source = passing .. 'it("fails", function() assert(false) end) describe("breaks", error)'
    local outcome, _, stdout = run_spec(source)
    assert.same({ 1, "1 passed, 2 failed" }, outcome)
    assert.matches("\nfailed: fails %(.*_spec.lua:1%)\nfailed: breaks", stdout)
  end)

  it("fails when no test runs", function()
    local outcome, stderr = run_spec ""
    assert.same({ 1, "0 passed, 0 failed" }, outcome)
    assert.matches("no test ran", stderr)
  end)

  it("fails when the process ends early, and names the test", function()
    local outcome, stderr = run_spec(passing .. 'it("leaves", function() os.exit(0) end)')
    assert.same({ 1, "1 passed, 1 failed" }, outcome)
    assert.matches("began last: leaves", stderr)
  end)

  it("runs files side by side, and keeps the output of each together", function()
    local folder <close> = command.folder()
    local function meeting(mine, other)
      return ([[it("meets", function()
        print "%s came" io.stdout:flush()
        io.open(%q, "w"):close()
        repeat os.execute "sleep 0.01" until io.open(%q)
        print "%s left"
      end)]]):format(mine, folder / mine, folder / other, mine)
    end
    local outcome, _, stdout = run_specs("%s .", meeting("a", "b"), meeting("b", "a"))
    assert.same({ 0, "2 passed, 0 failed" }, outcome)
    assert.matches("a came\na left\n", stdout)
    assert.matches("b came\nb left\n", stdout)
  end)

  it("goes on to the other files when one ends early", function()
    local leaving = 'it("leaves", function() os.exit(0) end)'
    local outcome, _, stdout = run_specs("LULL_JOBS=1 %s .", passing, leaving)
    assert.same({ 1, "1 passed, 1 failed" }, outcome)
    assert.matches("began last: leaves", stdout)
  end)

  it("passes busted's options on", function()
    local failing = 'it("fails", function() assert(false) end)'
    assert.same({ 0, "1 passed, 0 failed" }, (run_specs("%s --filter=passes .", passing, failing)))
    local outcome, _, stdout = run_specs("%s -o TAP .", passing, passing)
    assert.same({ 0, "2 passed, 0 failed" }, outcome)
    assert.matches("ok 1 - passes\nok 2 - passes\n1..2\n", stdout, 1, true)
  end)

  describe("given skipped tests,", function()
    local skipping = passing .. 'local skip = require "spec.support.skip" '
    local needy = skipping .. 'skip.without("ipv9", false)("a", error)'

    it("names those that nobody asked for, and fails on them if strict", function()
      local source = needy .. ' pending "b" it("c", function() pending "later" end)'
      local outcome, _, stdout = run_spec(source)
      assert.same({ 0, "1 passed, 0 failed" }, outcome)
      assert.matches("skipped unasked: a [needs ipv9; LULL_SKIP=ipv9 does", stdout, 1, true)
      assert.same({ 1, "1 passed, 3 failed" }, (run_specs("LULL_STRICT=1 %s .", source)))
    end)

    it("counts those that were asked for", function()
      local source = needy
        .. [[skip.under("thread collector", "too slow")("b", error)
             skip.without("air", true)("c", function() end)]]
      local line = "LULL_STRICT=1 LULL_SKIP=root,ipv9 LULL_EAGER_GC=1 %s ."
      local outcome, _, stdout = run_specs(line, source)
      assert.same({ 0, "2 passed, 0 failed" }, outcome)
      assert.matches("\n2 skipped as asked\n", stdout)
    end)
  end)
end)
