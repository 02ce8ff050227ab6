local prelude = require "spec.io.drivers.scripts.prelude"
local socket = require "socket"

local show, kinds = prelude.show, prelude.kinds

local a, b = socket.udp(), socket.udp4()
show("new", a, a:getfd(), a:setsockname("127.0.0.1", 0), b:setsockname("127.0.0.1", 0))
kinds("name", a:getsockname())
local port_a, port_b = select(2, a:getsockname()), select(2, b:getsockname())
show("sendto", a:sendto("hello", "127.0.0.1", port_b))
kinds("receivefrom", b:receivefrom())
show("empty", a:sendto("", "127.0.0.1", port_b), b:receive())
show("cut", a:sendto("abcdef", "127.0.0.1", port_b), b:receive(2))
show("long", a:sendto(("x"):rep(10000), "127.0.0.1", port_b), #b:receive())
show("too long", a:sendto(("x"):rep(70000), "127.0.0.1", port_b))
show("timeout", b:settimeout(0.01), b:receive())
show("timeout", b:receivefrom())
b:settimeout(nil)
prelude.refusal("unconnected", a.send, a, "x")
show("connect", a:setpeername("127.0.0.1", port_b), a)
kinds("peer", a:getpeername())
show("send", a:send "one", #socket.select({ a, b }, nil), b:receive())
socket.udp():sendto("stranger", "127.0.0.1", port_a)
b:sendto("friend", "127.0.0.1", port_a)
show("only the peer", a:receive())
show("option", a:getoption "broadcast", a:setoption("broadcast", true), a:getoption "broadcast")
show("close", b:close())
a:send "lost"
show("refused", a:receive())
show("disconnect", a:setpeername "*", a)
show("closed", b:sendto("x", "127.0.0.1", port_a))

local unix, folder = require "socket.unix", ...
local server, client = unix.stream(), unix()
show("missing", unix():connect(folder .. "/socket"))
show("too long", unix.stream():connect(("x"):rep(200)))
show("bind", server, server:bind(folder .. "/socket"), server:listen(), server)
show("name", server:getsockname() == folder .. "/socket")
show("connect", client:connect(folder .. "/socket"), client)
local peer = server:accept()
show("talk", peer, client:send "line\nrest", client:close(), peer:receive(), peer:receive())
server:close()

a, b = unix.dgram(), unix.dgram()
show("dgram", a, a:bind(folder .. "/a"), b:bind(folder .. "/b"), a:sendto("one", folder .. "/b"))
local data, sender = b:receivefrom()
show("from", data, sender == folder .. "/a")
show("connected", b:connect(folder .. "/a"), b:send "two", a:receive())
