local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local core = require "spec.support.core"
local skip = require "spec.support.skip"

describe("a simulated program", function()
  local made

  setup(function()
    made = certificates.make()
  end)

  teardown(function()
    made:close()
  end)

  local function run(words, ...)
    for _, word in ipairs { command.lull, "--simulate", "--slow", "0", ... } do
      words[#words + 1] = word
    end
    local rest = { "spec/io/sim/every_protocol.lua", made.ca, made.server.cert, made.server.key }
    local result = command.run(table.move(rest, 1, #rest, #words + 1, words))
    assert.same({ 0, "" }, { result.code, result.stderr })
    return result.stdout
  end

  it("gives the same output and trace for the same seed, and others for another", function()
    local folder <close> = command.folder()
    local seen = {}
    for seed = 1, tonumber(os.getenv "LULL_REPEAT_SEEDS" or "6") do
      local runs = {}
      for index = 1, 2 do
        local output = run({}, "--seed", tostring(seed), "--trace", folder / "trace.json")
        runs[index] = output .. command.read_file(folder / "trace.json")
      end
      assert.is_true(runs[1] == runs[2], "seed " .. seed)
      assert.is_nil(seen[runs[1]])
      seen[runs[1]] = true
    end
  end)

  local it_with_strace = skip.under("sanitizer", "a sanitizer cannot be traced")

  it_with_strace("opens no network socket", function()
    local folder <close> = command.folder()
    run({ "strace", "-f", "-e", "trace=%network", "-o", folder / "calls" }, "--seed", "1")
    -- A newer libcurl learns whether the system has IPv6 by making one socket, which it never uses.
    local probe = "socket%(AF_INET6, SOCK_DGRAM, IPPROTO_IP%)"
    local calls = command.read_file(folder / "calls"):gsub(probe, "", 1)
    assert.is_nil(calls:match "[^\n]*AF_INET[^\n]*")
    assert.is_true(core.count(calls, "socket(") > 0)
    assert.equal(core.count(calls, "socket("), core.count(calls, "socket(AF_UNIX"))
  end)

  it("says once that it does not control real files, and only with a seed", function()
    local source = [[for _ = 1, 3 do assert(require("lull.fs").read(arg[0])) end]]
    for _, flags in ipairs { { "--seed", "1" }, { "--explore", "3" } } do
      local result = command.script(source, "--simulate", table.unpack(flags))
      assert.equal(0, result.code)
      assert.equal(1, core.count(result.stderr, "does not control"))
    end
    assert.equal("", command.script(source, "--simulate").stderr)
  end)

  it("ends in a deadlock if all wait on the network, and names a partition", function()
    local result = command.script(
      [[
      local net, sim = require "lull.net", require "lull.sim"
      sim.host("bank", function() assert(net.listen("0.0.0.0", 1)):accept() end)
      sim.partition("localhost", "bank")
      net.connect("bank", 1)]],
      "--simulate"
    )
    assert.equal(1, result.code)
    core.contains(result.stderr, "deadlock", "'localhost' and 'bank' are partitioned")
  end)

  it("finds a stuck task at the same moment in every run", function()
    local source = [[
      lull.spawn(function() lull.event():wait() end)
      local _ <close> = lull.defer(function() print(lull.now()) end)
      while true do lull.sleep(1) end]]
    local first, second = command.script(source, "--simulate"), command.script(source, "--simulate")
    assert.same({ 1, 1 }, { first.code, second.code })
    core.contains(first.stderr, "stuck")
    assert.equal(first.stdout, second.stdout)
  end)

  it("waits for real input, which is no deadlock", function()
    local source = 'print(require("lull.fs").stdin:read_line())'
    local line = "(sleep 0.3; echo late) | %s --simulate -e %s"
    local result = command.shell(line:format(command.quote(command.lull), command.quote(source)))
    assert.equal("late\n", result.stdout, result.stderr)
  end)

  it("writes headers, JSON and WebSocket keys alike in every process", function()
    local source = [[
      local http, net = require "lull.http", require "lull.net"
      local listener <close> = assert(net.listen("127.0.0.1", 80))
      lull.spawn({ daemon = true }, listener.serve, listener, function(stream)
        for line in stream:lines() do
          if line == "" then return end
          print(line)
        end
      end)
      local fields = { a = "1", b = "2", c = "3", d = "4", e = "5", f = "6" }
      http.get("http://localhost/", { headers = fields })
      require("lull.websocket").connect "ws://localhost/"
      print(require("lull.json").encode(fields))]]
    local output = command.script(source, "--simulate").stdout
    core.contains(output, "a: 1\nb: 2\nc: 3\nd: 4\ne: 5\nf: 6\n", '{"a":"1","b":"2","c":"3"', "key")
    assert.equal(output, command.script(source, "--simulate").stdout)
  end)
end)
