local command = require "spec.support.command"

describe("the manual", function()
  local readme = command.read_file "README.md"

  for name, page in pairs { blocking_gather = "README.md", async_gather = "docs/deadlocks.md" } do
    it(("shows in %s the timeline that %s really draws"):format(page, name), function()
      local line = "COLUMNS=80 %s --virtual-time --timeline scripts/scenarios/%s.lua"
      local report = command.shell(line:format(command.quote(command.lull), name)).stderr
      local chart = assert(report:match "timeline of [^\n]*\n(.*# blocking\n)", report)
      assert.truthy(command.read_file(page):find(chart, 1, true), chart)
    end)
  end

  it("shows in the README the report that its stuck producer really gets", function()
    local page = command.read_file "docs/deadlocks.md"
    local folder <close> = command.folder()
    command.write_file(folder / "app.lua", page:match "## Stuck tasks.-```lua\n(.-)```")
    local line = "build=$(realpath %s) && cd %s && $build/lull app.lua"
    local result =
      command.shell(line:format(command.quote(command.build), command.quote(folder.path)))
    local function find_report(text)
      local report = assert(text:match "lull: stuck: .-bad job\n", text)
      return (report:gsub("for [%d.]+ m?s", "for a time"))
    end
    assert.equal(find_report(result.stderr), find_report(readme))
  end)

  it("has every page linked from the README", function()
    for page in command.shell("ls docs/*.md").stdout:gmatch "%S+" do
      assert.truthy(readme:find("(" .. page, 1, true), page)
    end
  end)
end)
