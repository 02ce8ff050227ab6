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
  local function run_spec(source)
    local folder <close> = command.folder()
    command.write_file(folder / "one_spec.lua", source)
    local result = command.shell(
      ("cd %s && %s one_spec.lua"):format(
        command.quote(folder.path),
        command.quote(root .. "/scripts/test.sh")
      )
    )
    return { result.code, result.stdout:match "(%d+ passed, %d+ failed)\n$" }, result.stderr
  end

  local passing = 'it("passes", function() end) '

  it("ends with the count of tests", function()
    assert.same({ 0, "2 passed, 0 failed" }, (run_spec(passing:rep(2))))
  end)

  it("counts failures, and errors outside any test", function()
    local source = passing .. 'it("fails", function() assert(false) end) describe("breaks", error)'
    assert.same({ 1, "1 passed, 2 failed" }, (run_spec(source)))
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
end)
