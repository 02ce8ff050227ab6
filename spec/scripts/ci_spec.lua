local command = require "spec.support.command"

-- Runs a copy of .ci/run whose stages are lint, a and b, on two cores. `stages` is shell that
-- defines some of them anew. Returns the status with the last line, and all the output.
local function run_ci(stages)
  local folder <close> = command.folder()
  local at = command.quote(folder.path)
  assert.equal(0, command.shell(("cp --parents .ci/run scripts/*.sh %s"):format(at)).code)
  command.write_file(folder / ".ci/stages.sh", [[
    stages=(lint a b)
    nproc() { echo 2; }
    needs_of_all() { :; }
    stage_lint() { check lint true; }
    stage_a() { check a true; }
    stage_b() { check b true; }
  ]] .. stages)
  local result = command.run { folder / ".ci/run" }
  return { result.code, result.stdout:match "([^\n]*)\n$" }, result.stdout
end

describe(".ci/run", function()
  it("installs first, then runs stages side by side, and keeps the output of each whole", function()
    local outcome, output = run_ci [[
      meet() {
        check "$1 came" test -e installed
        touch "$1"
        until [ -e "$2" ]; do sleep 0.01; done
        echo "$1 left"
      }
      needs_b() { touch installed; }
      stage_a() { meet a b; }
      stage_b() { meet b a; }]]
    assert.same({ 0, "3 passed, 0 failed" }, outcome)
    assert.matches("^== lint\nok: lint\n", output)
    assert.matches("== a\nok: a came\na left\n", output)
    assert.matches("== b\nok: b came\nb left\n", output)
  end)

  it("stops when the linters fail", function()
    assert.same({ 1, "0 passed, 1 failed" }, (run_ci "stage_lint() { check lint false; }"))
  end)

  for fault, stages in pairs {
    ["stops at an error"] = "stage_a() { false; check a true; }",
    ["checks nothing"] = "stage_a() { :; }",
    ["only skips"] = "stage_a() { skip a 'it is Monday'; }",
    ["cannot have what it needs"] = "needs_a() { false; }",
    ["runs no spec"] = "stage_a() { count_specs echo '0 passed, 0 failed'; }",
  } do
    it("fails a stage that " .. fault .. ", and runs the others", function()
      assert.same({ 1, "2 passed, 1 failed" }, (run_ci(stages)))
    end)
  end

  it("runs specs strictly, and counts the skips that were asked for", function()
    local outcome, output = run_ci [[stage_a() {
      skip some 'it is Monday'
      count_specs sh -c 'echo 2 skipped as asked; echo 5 passed, $LULL_STRICT failed'
    }]]
    assert.same({ 1, "7 passed, 1 failed" }, outcome)
    assert.matches("\na +5 ok +1 bad +3 skipped", output)
  end)
end)
