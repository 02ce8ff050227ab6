local command = require "spec.support.command"

describe("the README", function()
  for _, name in ipairs { "blocking_gather", "async_gather" } do
    it("shows the timeline that " .. name .. " really draws", function()
      local line = "COLUMNS=80 %s --virtual-time --timeline scripts/scenarios/%s.lua"
      local report = command.shell(line:format(command.quote(command.lull), name)).stderr
      local chart = assert(report:match "timeline of [^\n]*\n(.*# blocking\n)", report)
      assert.truthy(command.read_file("README.md"):find(chart, 1, true), chart)
    end)
  end
end)
