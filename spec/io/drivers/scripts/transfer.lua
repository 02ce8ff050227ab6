local prelude = require "spec.io.drivers.scripts.prelude"
local socket = require "socket"

local show = prelude.show
local a, b = prelude.pair()

show("send", a:send "one\r\ntw\ro\n\nthree\nabcdefghij")
show("lines", b:receive(), b:receive "*l", b:receive "*line")
show("prefix", b:receive("*l", "pre\r"))
show("dirty", b:dirty())
show("size", b:receive(2))
show("size as text", b:receive "1")
show("size with a fraction", b:receive(1.9))
show("none", b:receive(0))
show("prefix counts", b:receive(4, "xy"))
show("prefix is enough", b:receive(2, "xyz"))
show("timeout", b:settimeout(0.02))
show("partial", b:receive(10, "<"))
show("no bytes wait for one", b:receive(0))
show("nothing", b:receive())
a:send "half\r"
socket.select({ b }, nil)
show("partial line", b:receive("*l", ">"))
a:send "more"
socket.select({ b }, nil)
show("partial all", b:receive "*a")
b:settimeout(0)
show("at once", b:receive(1))
a:send "now"
show("what has come", b:receive(3))
b:settimeout(nil)

for _, range in ipairs {
  { 2 },
  { 2, 4 },
  { -2 },
  { -100, 2 },
  { 0, 100 },
  { 4, 2 },
  { 9 },
  { 1, -2 },
  { 1.5, "2" },
} do
  show("range", a:send("abcdef", range[1], range[2]))
end
show("empty", a:send "")
show("number", a:send(12.5))
show("shutdown", a:shutdown "send")
show("send after it", a:send "x")
show("all", b:receive("*a", "="))
show("all again", b:receive "*a")
show("at the end", b:receive(1))
show("other way", b:send "back\nrest")
show("stats", (b:getstats()), (select(2, b:getstats())))
show("setstats", b:setstats(5, 7, 100))
show("new stats", (b:getstats()), (select(2, b:getstats())), select(3, b:getstats()) // 50)
show("close", b:close(), b:close())
show("line", a:receive())
show("unended line", a:receive())
show("closed", b:receive())
show("closed", b:send "x")
show("closed", b:getfd(), b:dirty(), b:settimeout(1))
show("closed", b:getsockname())
show("closed", b:getpeername())
show("closed", b:shutdown())

prelude.refusal("pattern", a.receive, a, "l")
prelude.refusal("negative", a.receive, a, -1)
prelude.refusal("table", a.receive, a, {})
prelude.refusal("data", a.send, a, {})
prelude.refusal("index", a.send, a, "x", "y")
prelude.refusal("mode", a.settimeout, a, 1, "x")
prelude.refusal("side", a.shutdown, a, "x")
prelude.refusal("class", a.accept, a)

-- A full connection takes part of a send, and the rest follows on from the index.
a, b = prelude.pair()
a:settimeout(0)
b:settimeout(0)
local data, pieces, index, timeouts = ("0123456789abcde"):rep(1 << 20), {}, 0, 0
while index < #data do
  local last, message, partial = a:send(data, index + 1)
  index, timeouts = last or partial, timeouts + (message == "timeout" and 1 or 0)
  pieces[#pieces + 1] = select(3, b:receive "*a")
end
a:close()
b:settimeout(-1)
show("in parts", timeouts > 0, table.concat(pieces) .. (b:receive "*a" or "") == data)

a, b = prelude.pair()
show("timeouts", a:gettimeout())
show("set", a:settimeout(0.01, "b"), a:settimeout(100, "t"), a:gettimeout())
show("block", a:receive())
show("set", a:settimeout(100), a:settimeout(0.01, "r"), a:gettimeout())
show("total", a:receive())
b:setoption("linger", { on = true, timeout = 0 })
b:close()
a:settimeout(-1, "t")
show("reset", a:receive "*a")
show("reset", a:send "x")

-- A peer that has closed takes no more, also if it was the last to send.
a, b = prelude.pair()
b:send "last"
b:close()
show("last", a:receive "*a")
local sent, failure
for _ = 1, 20 do
  sent, failure = a:send "x"
  if not sent then break end
  socket.sleep(0.05)
end
show("to a closed peer", sent, failure)
