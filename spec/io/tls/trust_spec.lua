local calls = require "spec.support.calls"
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local net = require "lull.net"
local process = require "lull.process"
local sockets = require "spec.support.sockets"
local storage = require "spec.support.storage"

describe("a TLS client's trust", function()
  local made, folder, server

  setup(function()
    made, folder = certificates.make(), command.folder()
    storage.shell("cp %s %s", made.ca, folder / "ca.pem")
    storage.shell("openssl rehash %s", folder.path)
  end)

  teardown(function()
    made:close()
    local _ <close> = folder
  end)

  before_each(function()
    server = sockets.serve(sockets.listen { tls = made.server }, sockets.echo)
  end)

  after_each(function()
    local _ <close> = server
  end)

  local function verdict(tls)
    local stream <close>, _, code = net.connect("localhost", server.port, { tls = tls })
    return stream and "trusted" or code
  end

  -- Runs `source` in a new process with few descriptors, where `try(tls)` prints a verdict.
  local function verdicts(env, source)
    local prelude = [[
      local function try(tls)
        local stream <close>, _, code = require("lull.net").connect("127.0.0.1", %d, { tls = tls })
        io.write(stream and "trusted" or code, " ")
      end ]]
    local words = { "sh", "-c", 'ulimit -n 64; exec "$@"', "sh", command.lull, "--slow", "0", "-e" }
    words[#words + 1] = prelude:format(server.port) .. source
    local result = assert(process.run(words, { env = env }))
    assert.equal("", result.stderr)
    return result.stdout
  end

  it("follows `ca` as it changes, and remembers no failure", function()
    local path = folder / "changing"
    assert.equal("ENOENT", verdict { ca = path })
    for _, step in ipairs {
      { made.ca, "trusted" },
      { made.untrusted.cert, "ECERT" },
      { made.server.key, "ETLS" },
      { made.ca, "trusted" },
    } do
      command.write_file(path, command.read_file(step[1]))
      assert.equal(step[2], verdict { ca = path })
    end
  end)

  it("may rest on a certificate that is no root", function()
    assert.equal("trusted", verdict { ca = made.server.cert })
  end)

  it("refuses a `ca` that is damaged after its first certificate", function()
    local text = command.read_file(made.ca)
    command.write_file(folder / "damaged", text .. text:sub(1, 200))
    local options = { tls = { ca = folder / "damaged" } }
    calls.fails("ETLS", "damaged: expected", net.connect("localhost", server.port, options))
  end)

  it("takes in SSL_CERT_FILE and SSL_CERT_DIR, unless there is a `ca`", function()
    local source = ("try(true) try { ca = %q }"):format(made.untrusted.cert)
    assert.equal("trusted ECERT ", verdicts({ SSL_CERT_FILE = made.ca }, source))
    for _, file in ipairs { "", folder / "absent", made.server.key } do
      local env = { SSL_CERT_DIR = "/absent:" .. folder.path, SSL_CERT_FILE = file }
      assert.equal("trusted ECERT ", verdicts(env, source))
    end
  end)

  it("fails with EMFILE while descriptors are out, and works again later", function()
    local source = [[
      local hoard = {}
      for file in function() return (io.open "/dev/null") end do hoard[#hoard + 1] = file end
      for _ = 1, 4 do
        try(true)
        table.remove(hoard):close()
      end]]
    local by_file = verdicts({ SSL_CERT_FILE = made.ca }, source)
    local by_folder = verdicts({ SSL_CERT_DIR = folder.path, SSL_CERT_FILE = "/absent" }, source)
    for _, result in ipairs { by_file, by_folder } do
      assert.matches("^EMFILE .*trusted $", result)
      assert.equal("", (result:gsub("EMFILE ", ""):gsub("trusted ", "")))
    end
  end)

  it("keeps the system's minimum version if that is stricter", function()
    local words = { "openssl", "s_server", "-tls1_2", "-accept", "127.0.0.1:0", "-rev" }
    table.move({ "-cert", made.server.cert, "-key", made.server.key }, 1, 4, #words + 1, words)
    local peer <close> = assert(process.spawn(words, { stdout = "pipe", stderr = "null" }))
    repeat
      server.port = tonumber(assert(peer.stdout:read_line()):match "^ACCEPT .*:(%d+)$")
    until server.port
    command.write_file(
      folder / "openssl.cnf",
      "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n[c]\nMinProtocol = TLSv1.3\n"
    )
    local source = ("try { ca = %q }"):format(made.ca)
    assert.equal("trusted ", verdicts({}, source))
    assert.equal("ETLS ", verdicts({ OPENSSL_CONF = folder / "openssl.cnf" }, source))
  end)
end)
