local prelude = require "spec.io.drivers.scripts.prelude"
local socket = require "socket"

local ssl = require "ssl"
local show = prelude.show
local _, ca, certificate, key = ...

local function with(base, more)
  for name, value in pairs(more or {}) do
    base[name] = value
  end
  return base
end

-- Both ends are in one thread, so they take turns at the handshake.
local function connect(label, client_parameters, server_parameters)
  local a, b = prelude.pair()
  a:send "STARTTLS\n"
  b:receive()
  local serving = { mode = "server", protocol = "any", certificate = certificate, key = key }
  local client = assert(ssl.wrap(a, with({ mode = "client", protocol = "any" }, client_parameters)))
  local server = assert(ssl.wrap(b, ssl.newcontext(with(serving, server_parameters))))
  client:sni "localhost"
  local results, waiting = {}, { client, server }
  while waiting[1] do
    local side = table.remove(waiting, 1)
    side:settimeout(0.002)
    results[side] = table.pack(side:dohandshake())
    if results[side][2] == "wantread" then table.insert(waiting, side) end
    side:settimeout(nil)
  end
  show(label, table.unpack(results[client], 1, results[client].n))
  show(label, table.unpack(results[server], 1, results[server].n))
  return client, server, a
end

local client, server, plain = connect("unverified", { alpn = { "a", "b" } }, { alpn = { "b" } })
show("objects", client, plain:getfd(), plain:receive())
show("negotiated", client:getalpn(), server:getalpn(), server:getsniname())
show("verification", client:getpeerverification())
show("info", client:info "protocol", client:info().bits, client:info().cipher, client:info().mac)
show("certificate", client:getpeercertificate():getsignaturename(), server:getpeercertificate())
show("pem", client:getpeercertificate():pem() == io.open(certificate):read "a")
show("send", client:send("one\ntwo", 1, -1))
show("receive", server:receive())
show("buffered", server:dirty(), #socket.select({ server }, nil, 0))
server:settimeout(0.01)
show("timeout", server:receive())
show("want", server:want())
show("stats", (server:getstats()), (select(2, client:getstats())))
show("again", client:dohandshake())

client:settimeout(0)
server:settimeout(0)
local data, pieces, index, messages = ("0123456789abcde"):rep(1 << 19), {}, 0, {}
while index < #data do
  local last, message, partial = client:send(data, index + 1)
  index, messages[message or "none"] = last or partial, true
  if message then pieces[#pieces + 1] = select(3, server:receive "*a") end
end
server:settimeout(nil)
local part = table.concat(pieces)
show("in parts", messages.wantwrite, server:receive(#data, part) == data)
show("close", client:close())
show("end", server:receive())
show("closed", client:receive())
show("closed", client:send "x")

connect("no authority", { verify = "peer" })
show("trusted", connect("verified", { verify = { "peer" }, cafile = ca }):getpeerverification())
show("old", connect("TLS 1.2", { protocol = "tlsv1_2" }):info "protocol")
connect("no common version", { protocol = "tlsv1_2" }, { protocol = "tlsv1_3" })
connect("optional", nil, { verify = "peer", cafile = ca })
connect("required", nil, { verify = { "peer", "fail_if_no_peer_cert" }, cafile = ca })
connect("identified", { certificate = certificate, key = key }, { verify = "peer", cafile = ca })
connect("excused", { verify = "peer", verifyext = "lsec_continue" })

for _, fault in ipairs {
  { protocol = "x" },
  { verify = "x" },
  { cafile = "absent" },
  { key = "absent", certificate = certificate },
} do
  show("parameters", ssl.wrap(plain, with({ mode = "client", protocol = "any" }, fault)))
end
