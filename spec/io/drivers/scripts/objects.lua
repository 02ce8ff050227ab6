local prelude = require "spec.io.drivers.scripts.prelude"
local socket = require "socket"

local show, kinds = prelude.show, prelude.kinds

local master = socket.tcp()
show(
  "new",
  master,
  type(master),
  master:getfd(),
  master:getfamily(),
  getmetatable(master).__index.class
)
show("no descriptor yet", master:setoption("reuseaddr", true))
show("no descriptor yet", master:getoption "reuseaddr")
prelude.refusal("send", master.send, master, "x")
show("bind", master:bind("127.0.0.1", 0))
kinds("name", master:getsockname())
show("listen", master:listen(5), master)
local port = select(2, master:getsockname())
show("in use", socket.bind("127.0.0.1", port))
master:settimeout(0.01)
show("accept", master:accept())
master:settimeout(nil)

local client = socket.tcp()
show("connect", client:connect("localhost", port), client)
client:connect("127.0.0.1", port) -- Linux tells of the success once more
show("again", client:connect("127.0.0.1", port))
local peer = master:accept()
show("accepted", peer, peer:gettimeout())
kinds("peer", peer:getpeername())
show("peer", (peer:getpeername()), select(3, peer:getpeername()))
show("same port", select(2, peer:getpeername()) == tonumber((select(2, client:getsockname()))))
kinds("descriptor", client:getfd())

for _, name in ipairs { "keepalive", "tcp-nodelay", "reuseaddr", "reuseport" } do
  show(name, client:getoption(name), client:setoption(name, true), client:getoption(name))
end
for _, name in ipairs { "tcp-keepidle", "tcp-keepcnt", "tcp-keepintvl", "recv-buffer-size" } do
  show(name, client:setoption(name, 100), client:getoption(name))
end
client:setoption("linger", { on = true, timeout = 3 })
show("linger", client:getoption("linger").on, client:getoption("linger").timeout)
show("error", client:getoption "error")
prelude.refusal("unknown", client.setoption, client, "nothing", true)
prelude.refusal("value", client.setoption, client, "keepalive", 1)

local eager = socket.tcp4()
eager:settimeout(0)
show("without waiting", eager:connect("127.0.0.1", port))
local _, writable = socket.select(nil, { eager })
show("writable", writable[1] == eager, writable[eager], eager:send "hello\n")
show("heard", master:accept():receive())

eager:close()
show("after close", eager:connect("127.0.0.1", port))
socket.select(nil, { eager })
show("goes on", eager:connect("127.0.0.1", port))
eager:send "again\n"
show("heard", master:accept():receive())
show("wrong class", select(2, pcall(master.receive, master)):match "%(.*")

local function selected(label, readable, also_writable, ...)
  show(label, #readable, #also_writable, readable[peer], readable[master], ...)
end
selected("idle", socket.select({ peer, master }, nil, 0.01))
selected("no sockets", socket.select(nil, nil, 0))
client:send "ab"
selected("readable", socket.select({ master, peer }, { client }))
selected("twice", socket.select({ peer, peer }, nil))
peer:receive(1)
selected("buffered", socket.select({ peer }, nil, 0))
peer:receive(1)
local wrapper = {}
function wrapper.getfd()
  return peer:getfd()
end
client:close()
show("wrapper", socket.select({ wrapper, client }, nil)[1] == wrapper)
show("from an address", socket.connect("127.0.0.1", port, "127.0.0.2", 0))
selected("pending", socket.select({ master }, nil))
show("that address", (master:accept():getpeername()))

show("close", master:close())
show("accept", master:accept())
show("refused", socket.connect("127.0.0.1", port))
client, master = socket.tcp(), socket.tcp()
master:bind("127.0.0.1", 0)
port = select(2, master:getsockname())
show("refused", client:connect("127.0.0.1", port))
master:listen()
client = socket.tcp()
show("second try", client:connect("127.0.0.1", port))
master:close()
show("service", socket.connect("127.0.0.1", "no such service"))
show("family", socket.tcp4():connect("::1", port))
show("name", socket.connect("", port))

show("toip", (socket.dns.toip "localhost"), select(2, socket.dns.toip "localhost").ip[1])
show("tohostname", (socket.dns.tohostname "127.0.0.1"))
show("getnameinfo", socket.dns.getnameinfo("127.0.0.1", 80)[1])
show(
  "getaddrinfo",
  socket.dns.getaddrinfo("127.0.0.1")[1].family,
  #socket.dns.getaddrinfo "localhost"
)
kinds("time", socket.gettime(), socket.sleep(0.001))

local try = socket.newtry(function()
  socket.sleep(0.001)
  print "finalized"
end)
show("try", try(1, 2))
show("protect", socket.protect(try)(nil, "why"))
show("protect", socket.protect(socket.try)(false))
show("other errors", pcall(socket.protect(error), "plain", 0))

-- Nothing can suspend under a call from C, so these block.
local a, b = prelude.pair()
string.gsub("x", ".", function()
  a:settimeout(0.01)
  show("under C", a:receive())
  show("under C", b:send "line\n", a:receive())
end)
