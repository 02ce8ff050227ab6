local calls = require "spec.support.calls"
local command = require "spec.support.command"
local lull = require "lull"
local net = require "lull.net"
local process = require "lull.process"
local sockets = require "spec.support.sockets"

local SCRIPT = "scripts/examples/chat_server.lua"

describe("the chat server", function()
  local server, port, members

  before_each(function()
    server = assert(
      process.spawn({ command.lull, "--slow", 0, SCRIPT, 0 }, { stdout = "pipe", stderr = "pipe" })
    )
    port = tonumber(server.stdout:read_line():match "%d+$")
    members = {}
  end)

  after_each(function()
    for _, member in ipairs(members) do
      member:abort()
    end
    server:close()
  end)

  local function join(name)
    members[#members + 1] = sockets.connect(port)
    members[#members]:write(name, "\r\n")
    for _, member in ipairs(members) do
      assert.equal(("* %s joined"):format(name), member:read_line())
    end
    return members[#members]
  end

  local function assert_ends_quietly()
    assert.equal("", server.stderr:read_all())
    assert.same({ code = 0 }, server:wait())
  end

  it("passes lines to the others, and tells who left", function()
    local ada, bob = join "ada", join "боб"
    ada:write "hello\n"
    assert.equal("ada: hello", bob:read_line())
    bob:write "привет %s\n"
    bob:shutdown()
    assert.equal("боб: привет %s", ada:read_line())
    assert.equal("* боб left", ada:read_line())
    assert.equal("", bob:read_all())
  end)

  it("evicts nobody over a pasted page", function()
    local ada, bob = join "ada", join "bob"
    ada:write(("line\n"):rep(5000))
    local expected = ("ada: line\n"):rep(5000)
    assert.is_true(bob:read_exactly(#expected) == expected)
  end)

  it("drops a client whose line has no end", function()
    local ada, bob = join "ada", join "bob"
    bob:write(("x"):rep(5000))
    assert.equal("* bob left", ada:read_line())
  end)

  it("evicts a client that never reads, while the others miss nothing", function()
    local ada, bob, slow = join "ada", join "bob", join "slow"
    local filler, notice = ("x"):rep(4000), nil
    for number = 1, 20000 do
      ada:write(number, filler, "\n")
      local line = bob:read_line()
      if line:find "^%*" then
        notice, line = line, bob:read_line()
      end
      assert(line == "ada: " .. number .. filler)
      if notice then break end
    end
    assert.equal("* slow was too slow", notice)
    calls.fails("ECONNRESET", "reset", slow:read_all())
  end)

  it("says goodbye on SIGTERM, stops accepting, and exits with 0", function()
    join "ada"
    join "bob"
    server:kill "SIGTERM"
    for _, member in ipairs(members) do
      assert.equal("* the server is shutting down\n", member:read_all())
      calls.fails("ECONNREFUSED", sockets.HOST, net.connect(sockets.HOST, port))
      member:close()
    end
    assert_ends_quietly()
  end)

  it("does not wait for ever for clients that stay", function()
    local _ <close> = sockets.connect(port)
    join "ada"
    server:kill "SIGTERM"
    lull.timeout(60, assert_ends_quietly)
  end)

  it("refuses a bad port", function()
    local result = command.run { command.lull, SCRIPT, "http" }
    assert.equal(2, result.code)
    assert.matches("^usage:", result.stderr)
  end)
end)
