--- What to write in place of the calls of asyncio, Trio and JavaScript that lull does not have.
local import = ...
local bytecode = import "bytecode"
local core = import "native.core"

--- Each piece of advice, and the names that get it. A name is matched without regard to case or
--- underscores, so `createTask` is `create_task`.
local ADVICE = {
  ["lull.spawn(fn, ...)"] = "create_task ensure_future start_soon task go fork async call_soon "
    .. "set_immediate next_tick queue_microtask",
  ["lull.gather(a, b) for all, lull.race(a, b) for one, task:await() or lull.sleep(s)"] = "wait",
  ["task:await(); any other call that waits needs no await"] = "await join",
  ["lull.timeout(seconds, fn, ...)"] = "wait_for timeout_at fail_after with_timeout",
  ["lull.within(seconds, fn, ...)"] = "move_on_after",
  ["lull.gather(a, b)"] = "all wait_all",
  ["lull.gather_settled(a, b)"] = "all_settled",
  ["lull.race(a, b)"] = "any wait_any",
  ["lull.group(function(group) group:spawn(fn) end)"] = "task_group create_task_group nursery "
    .. "open_nursery",
  ["lull.run(fn, ...)"] = "run_until_complete run_forever get_event_loop get_running_loop "
    .. "new_event_loop",
  ["lull.current()"] = "current_task",
  ["lull.tasks()"] = "all_tasks",
  ["lull.now()"] = "current_time monotonic",
  ["task:cancel()"] = "cancel clear_timeout clear_interval abort_controller",
  ["lull.sleep(seconds)"] = "delay sleep_forever",
  ["lull.sleep(0)"] = "yield checkpoint",
  ["lull.spawn(function() lull.sleep(seconds) fn() end)"] = "set_timeout call_later",
  ["for _ in lull.every(seconds) do ... end"] = "set_interval interval ticker",
  ["lull.to_thread(fn, ...)"] = "run_in_executor run_sync",
  ["lull.future()"] = "future create_future promise",
  ["lull.queue(maxsize)"] = "queue channel open_memory_channel",
  ['lull.queue { order = "priority" }'] = "priority_queue",
  ['lull.queue { order = "lifo" }'] = "lifo_queue",
  ["lull.lock()"] = "lock mutex",
  ["lull.event()"] = "event condition",
  ["lull.semaphore(permits)"] = "semaphore bounded_semaphore",
  ['require("lull.net").connect(host, port)'] = "open_connection",
  ['require("lull.net").listen(host, port)'] = "start_server create_server",
  ['require("lull.process").run(argv)'] = "create_subprocess_exec create_subprocess_shell",
  ['require("lull.http").get(url)'] = "fetch",
}

--- For a method that an object lacks: the one to write in its place, if the object has that one.
local METHODS = {
  { "await", "result get_result join wait get and_then" },
  { "cancel", "abort kill stop" },
  { "done", "is_done" },
  { "name", "get_name" },
  { "spawn", "create_task start_soon start go" },
  { "resolve", "set_result set" },
  { "reject", "set_exception" },
  { "put", "push send enqueue" },
  { "get", "pop receive recv dequeue" },
  { "try_put", "put_nowait send_nowait" },
  { "try_get", "get_nowait receive_nowait" },
  { "close", "shutdown aclose" },
  { "acquire", "lock" },
  { "release", "unlock" },
  { "read", "recv receive receive_some" },
  { "read_line", "readline" },
  { "read_exactly", "readexactly" },
  { "write", "send send_all" },
}

---@param name string
---@return string
local function normalise(name)
  return (string.gsub(string.lower(name), "_", ""))
end

---@type table<string, string>
local advice_by_name = {}
for advice, names in next, ADVICE do
  for name in string.gmatch(names, "%S+") do
    advice_by_name[normalise(name)] = advice
  end
end

---@type table<string, string[]>
local methods_by_name = {}
for _, entry in ipairs(METHODS) do
  for name in string.gmatch(normalise(entry[2]), "%S+") do
    methods_by_name[name] = methods_by_name[name] or {}
    table.insert(methods_by_name[name], entry[1])
  end
end

--- What is missing must stay nil for a program that tests for it, so a hint is raised only where
--- the next thing to happen is Lua's own error for calling nil.
---@param key string
---@param level integer Of the function that reads the field, counted from the caller.
---@return boolean
local function is_about_to_call(key, level)
  local reader = debug.getinfo(level + 1, "Sfl")
  if not reader or reader.what == "C" then return false end
  return bytecode.only_calls_field(reader.func, reader.currentline, key)
end

local hints = {}

--- For a field of `lull` that is missing.
---@param key any
---@param level integer Of the function that reads the field, counted from the caller.
function hints.refuse_call(key, level)
  local advice = type(key) == "string" and advice_by_name[normalise(key)]
  if not advice or not is_about_to_call(key, level + 1) then return end
  core.misuse(string.format("attempt to call a nil value (field '%s'); write %s", key, advice))
end

--- For a method that is missing from one of lull's objects.
---@param methods table Those that it has.
---@param key any
---@param level integer As for `refuse_call`.
function hints.refuse_method(methods, key, level)
  local candidates = type(key) == "string" and methods_by_name[normalise(key)]
  if not candidates then return end
  for _, name in ipairs(candidates) do
    if rawget(methods, name) and is_about_to_call(key, level + 1) then
      core.misuse(
        string.format("attempt to call a nil value (method '%s'); write :%s()", key, name)
      )
    end
  end
end

return hints
