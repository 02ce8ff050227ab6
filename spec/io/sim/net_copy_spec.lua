local copy = require "spec.support.simulated_copy"
local lull = require "lull"

describe("on the simulated network, #simulate", function()
  it("is where these tests run", function()
    assert.equal(1893456000, lull.time())
  end)

  copy(_ENV, "spec/io/net/closing_spec.lua", {
    "bytes that the system had taken", -- these rely on the size of its buffers
    "lingers for a collected stream",
    "holds no virtual clock",
    "leaves descriptors",
    "at the end of the program",
  })
  copy(_ENV, "spec/io/net/net_faults_spec.lua")
  copy(_ENV, "spec/io/net/net_spec.lua", {
    "neither replaces nor removes another file", -- a simulated path is no file
    "fails for a path that cannot be used",
  })
  copy(_ENV, "spec/io/net/property_spec.lua")
  copy(_ENV, "spec/io/net/udp_spec.lua")
  copy(_ENV, "spec/io/net/waking_spec.lua")
  copy(_ENV, "spec/io/stream/stream_spec.lua")
  copy(_ENV, "spec/io/tls/start_tls_spec.lua")
  copy(_ENV, "spec/io/tls/tls_spec.lua", { "cancelled while it reads its files" })
end)
