local command = require "spec.support.command"

describe("a Stream", function()
  it("has sync and start_tls before lull.fs and lull.net are loaded", function()
    local result = command.script [[
      local child <close> = require("lull.process").spawn({ "true" }, { stdout = "pipe" })
      print(select(3, child.stdout:sync()), (select(3, child.stdout:start_tls())))
    ]]
    assert.equal("EINVAL\tENOTSOCK\n", result.stdout)
  end)

  it("of a file reports a lost write at <close>, unless a call has given the failure", function()
    local result = command.script [[
      local fs, lull = require "lull.fs", require "lull"
      lull.on_report(function(report)
        if report.kind == "warning" then print(report.text) end
      end)
      local function lose_write(file)
        repeat
          local writer = lull.spawn(file.write, file, "x")
          lull.sleep(0)
          writer:cancel()
        until not lull.try(writer.await, writer)
      end
      do
        local file <close> = assert(fs.open("/dev/full", "w"))
        lose_write(file)
        print((select(3, file:close())))
      end
      local file <close> = assert(fs.open("/dev/full", "w"))
      lose_write(file)
    ]]
    assert.matches("^ENOSPC\n[^\n]*a write was lost: /dev/full: no space[^\n]*\n$", result.stdout)
  end)
end)
