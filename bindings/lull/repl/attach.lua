--- `--attach`: a prompt here, whose lines run in another program.
local import = ...
local lull = import "lull"
local net = import "net"
local session = import "repl.session"
local wire = import "repl.wire"

--- After this many seconds without a greeting, the user is told what the wait is for.
local GREETING_TIME = 2

--- How often a cancellation is sent until the line has ended. The program interrupts a line that
--- holds its loop only while a message is unread.
local CANCEL_INTERVAL = 0.25

--- What a line takes in a message, beside its text.
local LINE_OVERHEAD = 64

---@class repl.Remote
---@field stream lull.Stream
---@field ready string[] the latest message of that kind
---@field is_idle lull.Event
---@field completions lull.Future[] that have been asked for, oldest first

--- Why the session ends. It is printed last, when the prompt is no longer shown.
---@type string?
local farewell

---@param status integer
---@param message string
local function leave(status, message)
  farewell = message
  lull.exit(status)
end

---@param remote repl.Remote
local function receive_all(remote)
  for message in wire.receive, remote.stream do
    local kind = message[1]
    if kind == "out" or kind == "err" then
      session.write(kind, message[2])
    elseif kind == "ready" then
      remote.ready = message
      remote.is_idle:set()
    elseif kind == "completion" then
      table.remove(remote.completions, 1):resolve(message[2], message[3])
    elseif kind == "ended" then
      leave(0, "the program has ended")
    end
  end
  leave(1, "the connection to the program was lost")
end

--- A write that fails is left to `receive_all`, which meets the end of the connection.
---@param remote repl.Remote
---@return repl.Evaluator
local function new_evaluator(remote)
  local evaluator, stream, is_idle = {}, remote.stream, remote.is_idle

  function evaluator.run(text, columns)
    if #text > wire.LIMIT - LINE_OVERHEAD then
      session.write("err", "lull: the line is longer than a console's limit of 16 MiB\n")
      return true
    end
    is_idle:clear()
    lull.shield(stream.write, stream, wire.encode("run", text, columns))
    is_idle:wait()
    return remote.ready[2] == "done"
  end

  function evaluator.cancel()
    repeat
      stream:write(wire.encode "cancel")
    until lull.within(CANCEL_INTERVAL, is_idle.wait, is_idle)
  end

  function evaluator.complete(text, columns)
    local completion = lull.future()
    table.insert(remote.completions, completion)
    lull.shield(stream.write, stream, wire.encode("complete", text, columns))
    return completion:await()
  end

  function evaluator.prompts()
    return remote.ready[3], remote.ready[4]
  end

  return evaluator
end

---@param stream lull.Stream
---@return string[]?
local function receive_greeting(stream)
  local reminder = lull.spawn({ daemon = true }, function()
    lull.sleep(GREETING_TIME)
    session.write("err", "lull: no answer yet: the program is busy, or this is no console\n")
  end)
  local greeting = wire.receive(stream)
  reminder:cancel()
  return greeting
end

--- What is typed may be secret, so it is not sent to a socket that another user has put there.
---@param native repl.Native|repl.ConsoleNative
---@param path string
local function start(native, path)
  local _ <close> = lull.defer(function()
    if farewell then session.write("err", "lull: " .. farewell .. "\n") end
  end)
  local function refuse(reason)
    leave(1, ("cannot attach to %s: %s"):format(path, reason))
  end
  local stream, message = net.connect_unix(path)
  if not stream then return leave(1, "cannot attach to " .. message) end
  if not native.is_same_user(stream) then refuse "the console belongs to another user" end
  local greeting = receive_greeting(stream) or {}
  if greeting[1] == "refused" then refuse(greeting[2]) end
  if greeting[1] ~= "ready" or #greeting < 4 then
    refuse "it is not the console of a lull program"
  end
  local remote = { stream = stream, ready = greeting, is_idle = lull.event(), completions = {} }
  remote.is_idle:set()
  lull.spawn({ name = "receiver", daemon = true }, receive_all, remote)
  if native.is_terminal() then session.write("out", ("Attached to %s.\n"):format(path)) end
  lull.run(session.hold, native, new_evaluator(remote)) -- which waits for the task at the prompt
end

return { start = start }
