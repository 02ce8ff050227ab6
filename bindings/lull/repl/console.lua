--- `--console`: evaluates the lines of attached prompts inside the running program.
local import = ...
local divert = import "repl.divert"
local lull = import "lull"
local net = import "net"
local new_evaluator = import "repl.evaluator"
local new_outbox = import "repl.outbox"
local scope = import "repl.scope"
local wire = import "repl.wire"

--- The functions of bindings/cli/console.c.
---@class repl.ConsoleNative
---@field umask fun(mask: integer): integer
---@field is_same_user fun(stream: lull.Stream): boolean
---@field send fun(stream: lull.Stream, bytes: string): integer
---@field watch_line fun(stream: lull.Stream): repl.LineWatch
---@field redirect_reports fun(take: fun(text: string, values: table?): boolean)
---@field stream_methods table<string, function>
---@field divertible fun(original: function, choose: fun(first: any): function|false?): function

--- Until it is closed, input on the stream stops the task that made it, as `stop` does.
---@class repl.LineWatch
---@field stop fun(self: repl.LineWatch) Cancels the task, and interrupts it if it does not wait.

local OWNER_ONLY = tonumber("177", 8)

--- The seconds for which a program that has ended waits for a prompt to take its last output.
local FAREWELL_TIME = 0.5

---@class repl.Connection
---@field native repl.ConsoleNative
---@field stream lull.Stream
---@field outbox repl.Outbox
---@field evaluator repl.Evaluator
---@field write repl.Write? until the prompt has left
---@field line lull.Task? the one that is running
---@field watch repl.LineWatch? of the latest line to have started

--- The connection on which the running task's line came, or the line that spawned the task.
local origin = lull.task_local()

---@return repl.Write?
local function find_write()
  local connection = origin:get()
  return connection and connection.write
end

--- A report about a line, or about a task that it spawned, goes to its console while that is there.
---@param text string
---@param values table<lull.TaskLocal, any>? Of the code that the report is about.
---@return boolean taken
local function take_report(text, values)
  local write = values and values[origin] and values[origin].write
  if write then write("err", "lull: " .. text .. "\n") end
  return write ~= nil
end

---@param text string?
---@return integer
local function read_columns(text)
  return math.tointeger(tonumber(text)) or 80
end

---@param connection repl.Connection
---@param text string
---@param columns integer
local function run_line(connection, text, columns)
  local watch <close> = connection.native.watch_line(connection.stream)
  connection.watch = watch
  origin:with(connection, connection.evaluator.run, text, columns)
end

---@param connection repl.Connection
local function stop_line(connection)
  if connection.line then connection.line:cancel() end
  if connection.watch then connection.watch:stop() end
end

--- A line that is cancelled before it starts never runs, so another task answers for it.
---@param connection repl.Connection
local function answer_for_line(connection)
  local line = connection.line --[[@as lull.Task]]
  local finished = lull.try(line.await, line)
  connection.line = nil
  connection.outbox:send(
    "ready",
    finished and "done" or "cancelled",
    connection.evaluator.prompts()
  )
end

--- Acts on the prompt's messages until it leaves, or sends one that makes no sense.
---@param group lull.Group
---@param connection repl.Connection
local function obey(group, connection)
  for message in wire.receive, connection.stream do
    local kind, text, columns = message[1], message[2], read_columns(message[3])
    if kind == "cancel" then
      stop_line(connection)
    elseif kind == "run" and text and not connection.line then
      connection.line = group:spawn({ name = "console line" }, run_line, connection, text, columns)
      group:spawn({ name = "console answer" }, answer_for_line, connection)
    elseif kind == "complete" and text then
      connection.outbox:send("completion", connection.evaluator.complete(text, columns))
    else
      return
    end
  end
end

---@param native repl.ConsoleNative
---@param stream lull.Stream
---@return repl.Connection
local function new_connection(native, stream)
  local outbox, locals = new_outbox(native, stream), {}
  local function write(kind, text)
    outbox:send_output(kind, text)
  end
  scope.assign(locals, "lull", lull)
  local evaluator = new_evaluator(write, locals)
  return { native = native, stream = stream, outbox = outbox, evaluator = evaluator, write = write }
end

---@param native repl.ConsoleNative
---@param stream lull.Stream
local function attend(native, stream)
  if not native.is_same_user(stream) then
    return stream:write(wire.encode("refused", "the console belongs to another user"))
  end
  local connection, has_left = new_connection(native, stream), false
  local outbox = connection.outbox
  local _ <close> = lull.defer(function()
    connection.write = nil
    if has_left then return stream:abort() end
    outbox:send "ended"
    lull.within(FAREWELL_TIME, outbox.drain, outbox)
  end)
  outbox:send("ready", "done", connection.evaluator.prompts())
  lull.group(function(group)
    group:spawn({ name = "console output" }, outbox.keep_draining, outbox)
    obey(group, connection)
    has_left = true
    stop_line(connection)
    group:cancel()
  end)
end

--- The console is a run of its own, under a daemon. So the tasks that its lines spawn do not keep
--- the program alive, and their failures, which are printed when they happen, do not fail it.
---@param native repl.ConsoleNative
---@param listener lull.Listener
local function serve(native, listener)
  local _ <close> = listener
  pcall(
    lull.run,
    lull.spawn,
    { name = "console listener" },
    listener.serve,
    listener,
    function(stream)
      attend(native, stream)
    end
  )
end

--- Gives a function that starts the console, and then goes on as the program's main function.
---@param native repl.ConsoleNative
---@param path string
---@return (fun(main: function, ...: any): ...)?
---@return string? message
local function open(native, path)
  local mask = native.umask(OWNER_ONLY)
  local listener, message = net.listen_unix(path)
  native.umask(mask)
  if not listener then return nil, message end
  divert(native, find_write)
  native.redirect_reports(take_report)
  return function(main, ...)
    lull.spawn({ name = "console", daemon = true }, serve, native, listener)
    return main(...)
  end
end

return { open = open }
