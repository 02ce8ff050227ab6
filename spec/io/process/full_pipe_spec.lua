local command = require "spec.support.command"

-- Runs `body`, which has `child`, the shell `line` with both outputs piped.
local function with_child(line, body)
  local source = [[
    local pipes = { stdout = "pipe", stderr = "pipe" }
    local child = assert(require("lull.process").spawn({ "sh", "-c", %q }, pipes))
  ]]
  return command.script(source:format(line) .. body, "--slow", 0)
end

describe("a wait for a child", function()
  for line, pipe in pairs {
    ["exec yes"] = "stdout",
    ["yes | cat >&2; true"] = "stderr",
  } do
    it("is reported once when nobody reads the full " .. pipe .. " of: " .. line, function()
      local result = with_child(
        line,
        [[
        lull.spawn(function()
          local reports = lull.queue()
          lull.on_report(function(report) reports:put(report) end)
          local report = lull.timeout(60, reports.get, reports)
          lull.sleep(1.2)
          print(report.kind, #reports, report.text)
          os.exit(0)
        end)
        child:wait()]]
      )
      assert.matches("^stuck\t0\t.*full " .. pipe .. " pipe", result.stdout)
    end)
  end

  it("is not reported while its reader is slow, or it has other things to do", function()
    local result = with_child(
      "head -c 200000 /dev/zero",
      [[
      local function wait_for(line)
        require("lull.process").spawn({ "sh", "-c", line }, { stdout = "pipe" }):wait()
      end
      lull.spawn(wait_for, "head -c 65536 /dev/zero; sleep 3")
      lull.spawn(wait_for, "yes & sleep 3; kill $!")
      lull.spawn(function(output)
        lull.sleep(3)
        print(#output:read_all())
      end, child.stdout)
      child:wait()]]
    )
    assert.same({ code = 0, stdout = "200000\n", stderr = "" }, result)
  end)
end)
