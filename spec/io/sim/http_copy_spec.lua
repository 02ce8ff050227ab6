local copy = require "spec.support.simulated_copy"
local lull = require "lull"

describe("on the simulated network, #simulate", function()
  it("is where these tests run", function()
    assert.equal(1893456000, lull.time())
  end)

  copy(_ENV, "spec/io/http/http_client_connections_spec.lua", { "proxy", "looks a name up" })
  copy(_ENV, "spec/io/http/http_client_decoding_spec.lua")
  copy(_ENV, "spec/io/http/http_client_faults_spec.lua", { "in a process of its own" })
  copy(_ENV, "spec/io/http/http_client_options_spec.lua")
  copy(_ENV, "spec/io/http/http_client_spec.lua")
  copy(_ENV, "spec/io/http/http_client_streams_spec.lua")
  copy(_ENV, "spec/io/http/http_handlers_spec.lua")
  copy(_ENV, "spec/io/http/http_proxy_spec.lua")
  copy(_ENV, "spec/io/http/http_server_faults_spec.lua")
  copy(_ENV, "spec/io/http/http_server_spec.lua", { "the date, unless" })
  copy(_ENV, "spec/io/http/http_server_streams_spec.lua", { "given to a worker" })
  copy(_ENV, "spec/io/websocket/handshake_spec.lua")
  copy(_ENV, "spec/io/websocket/protocol_spec.lua")
  copy(_ENV, "spec/io/websocket/socket_spec.lua", { "from one run to the next" })
end)
