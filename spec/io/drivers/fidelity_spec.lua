-- Runs each of scripts/ on stock LuaSocket and LuaSec, and expects the same of lull.luasocket.
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"

describe("lull.luasocket gives what stock LuaSocket gives", function()
  local made

  setup(function()
    made = certificates.make()
  end)

  teardown(function()
    made:close()
  end)

  local function output(name, ...)
    local folder <close> = command.folder()
    local words = { ... }
    local script = "spec/io/drivers/scripts/" .. name .. ".lua"
    table.move(
      { script, folder.path, made.ca, made.server.cert, made.server.key },
      1,
      5,
      #words + 1,
      words
    )
    local result = command.run(words)
    assert.equal(0, result.code, result.stderr)
    return result.stdout
  end

  for _, name in ipairs { "transfer", "objects", "datagrams", "tls" } do
    it("for " .. name .. ", in a task and outside one", function()
      local stock = output(name, "lua5.4")
      assert.equal(stock, output(name, command.lull, "-l", "lull.luasocket"))
      assert.equal(stock, output(name, "lua5.4", "-l", "lull.luasocket"))
    end)
  end
end)
