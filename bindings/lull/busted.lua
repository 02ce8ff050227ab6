--- The helper for `busted --helper=lull.busted`: runs each test, setup and teardown in a loop.
---
--- busted ignores a replaced `it`, but calls every block through its `safe`: once around a whole
--- test with its hooks, and once more for each part. The loop starts at the outer call, so that
--- busted's message handler runs in the task that fails and sees the test's own stack.
local import = ...
local core = import "native.core"
local lull = require "lull"
local search = import "native.search"
local settings = import "busted_settings"

--- Under a seed a task may be held back for many turns, so it gets this many to end in.
local MOST_LAST_TURNS = 30000

--- busted's events can watch a test but not run it, which takes the runner itself. busted 2.1 gives
--- a helper only a facade, whose `__index` closes over that.
---@return table
local function find_runner()
  local facade = getmetatable(package.loaded.busted)
  local _, runner = debug.getupvalue(facade and facade.__index or print, 1)
  if type(runner) == "table" and runner.safe then return runner end
  error("lull.busted is a helper for busted: run 'busted --helper=lull.busted'", 0)
end

local busted = find_runner()
local replay = settings.replay()
local lazy_setup = require "busted.block"(busted).lazySetup
local safe, safe_publish, get_trace = busted.safe, busted.safe_publish, busted.getTrace
local publish = busted.publish
local busted_folder = debug.getinfo(safe, "S").source:match "^(.*[/\\])"

local has_own_loop =
  { strict_setup = true, strict_teardown = true, lazy_setup = true, lazy_teardown = true }
local is_cleanup = { finally = true, after_each = true }

--- One run of a test.
---@class lull.BustedRun
---@field seed integer?
---@field choices string?
---@field deadline number? On busted's own clock.
---@field events table[]? If set, busted's events are kept here and not published.
---@field status string? Set once busted has tried to announce the test's end.
---@field cancellation {message: string, trace: table}? Held back until its cause is known.
---@field is_late boolean?

---@type lull.BustedRun?
local test

--- The traces of errors that are cancellations. From busted 2.2 on, a trace has only their text.
local cancellations = setmetatable({}, { __mode = "k" })

---@param channel string[]
local function announce(channel, ...)
  if not (test and test.events) then return publish(channel, ...) end
  test.events[#test.events + 1] = table.pack(channel, ...)
end

---@param element table
---@return lull.BustedSettings
local function settings_of(element)
  local names, declared = {}, element.trace or { short_src = "?", currentline = 0 }
  while element and element.descriptor ~= "file" do
    names[#names + 1] = tostring(element.name)
    element = busted.context.parent(element)
  end
  local ok, result = pcall(settings.of_names, names)
  if ok then return result end
  error(("%s:%d: %s"):format(declared.short_src, declared.currentline, result), 0)
end

--- The tasks that would keep the run from ending.
---@return lull.Task[]
local function find_leftovers()
  local leftovers = {}
  for _, task in ipairs(core.live_tasks()) do
    local will_end = task == lull.current() or core.is_daemon(task) or core.is_cancelled(task)
    if not will_end then leftovers[#leftovers + 1] = task end
  end
  return leftovers
end

--- The task's name, and the call at which it stands if that is in the user's code.
---@param task lull.Task
---@return string
local function describe_task(task)
  local call, line = task:traceback():match "^[^\n]*\n\t%[%a+%]: in function ('.-')\n\t(.-:%d+):"
  return task:name() .. (call and (", in %s at %s"):format(call, line) or "")
end

--- Cancels the tasks that are left after one more turn, and describes them if there are any.
---@return string?
local function cancel_leftovers()
  if #find_leftovers() == 0 then return nil end
  for _ = 1, test and test.seed and MOST_LAST_TURNS or 1 do
    lull.shield(lull.sleep, 0)
    if not search.has_ready_task() then break end
  end
  local leftovers = find_leftovers()
  if #leftovers == 0 then return nil end
  local lines = { ("left %d task%s running:"):format(#leftovers, #leftovers == 1 and "" or "s") }
  for index, task in ipairs(leftovers) do
    if index <= 10 then lines[#lines + 1] = "  " .. describe_task(task) end
    task:cancel()
  end
  return table.concat(lines, "\n")
end

--- A trace in busted's form that points at the line where `element` is declared.
---@param element table
---@param message any
---@param traceback string?
---@return table
local function trace_of_element(element, message, traceback)
  local declared = element.trace or { short_src = tostring(element.name), currentline = 0 }
  local trace = { message = message, traceback = traceback or "" }
  for key, value in pairs(declared) do
    if trace[key] == nil then trace[key] = value end
  end
  return trace
end

--- In a message handler: the stack of the task or block that the error came from, if lull has
--- already unwound that.
---@return string
local function first_stack()
  return debug.traceback():match "\n(first raised at:.*)" or ""
end

--- Reports what went wrong in the loop of `element`, outside any of its blocks.
---@param element table
---@param message string
---@param trace table? By default, of the element itself.
local function report(element, message, trace)
  local channel = { element.descriptor == "it" and "failure" or "error", element.descriptor }
  trace = trace or trace_of_element(element, message)
  local text = ("%s:%d: %s"):format(trace.short_src, trace.currentline, message)
  announce(channel, element, busted.context.parent(element), text, trace)
end

--- A test that a deadlock, a report or its timeout cut short fails once, at the line where it was.
---@param element table
---@param message string
local function report_cut_short(element, message)
  local cancellation = test and test.cancellation
  if test and cancellation then
    test.cancellation, test.status = nil, "failure"
    cancellation.trace.message = message
  end
  report(element, message, cancellation and cancellation.trace)
end

--- Reports a run that has outlasted its `#timeout`, and returns whether it has.
---@param element table
---@param seconds number
---@param deadline number
---@return boolean
local function report_lateness(element, seconds, deadline)
  local dump = search.dump_at_limit()
  if not dump and busted.monotime() < deadline then return false end
  if test then test.is_late = true end
  local message = ("timed out after %g s of real time"):format(seconds)
  report_cut_short(element, dump and message .. "\n" .. dump or message)
  return true
end

--- Runs `body`, which raises nothing and returns whether it passed, in a loop of its own. Returns
--- false if it has reported a fault of the loop.
---@param element table
---@param tags lull.BustedSettings
---@param body fun(): boolean
---@return boolean
local function run_in_loop(element, tags, body)
  local seed = test and test.seed
  local deadline = tags.timeout and (test and test.deadline or busted.monotime() + tags.timeout)
  local leftovers, traceback
  local function main()
    if seed then search.be_strict() end
    if deadline then
      local name = tostring(element.name or element.descriptor)
      search.limit_time(math.max(deadline - busted.monotime(), 0), name)
    end
    local passed = body()
    leftovers = cancel_leftovers()
    -- A block that was cut short had no chance to end its tasks.
    if not passed then leftovers = nil end
  end
  local function keep_traceback(err)
    traceback = "\n" .. first_stack()
    return err
  end
  local options = {
    virtual_time = tags.virtual or seed ~= nil or nil,
    simulate = tags.simulate or nil,
    strict = tags.strict or nil,
    seed = seed,
    choices = test and test.choices,
  }
  local arguments = next(options) and { options, main } or { main }
  local ok, err = xpcall(lull.run, keep_traceback, table.unpack(arguments))
  if deadline and report_lateness(element, tags.timeout, deadline) then return false end
  if leftovers then report(element, leftovers) end
  if lull.kind(err) == "deadlock" or lull.kind(err) == "strict" then
    report_cut_short(element, tostring(err))
  elseif not ok then
    local message = busted.rewriteMessage(element, err, trace_of_element(element, err))
    message = "a task failed and was never awaited: " .. message
    report(element, message, trace_of_element(element, message, traceback))
  end
  return ok and not leftovers
end

--- Runs the test with its hooks, and fills in `this`.
---@param element table
---@param tags lull.BustedSettings
---@param run function
---@param this lull.BustedRun
---@return lull.BustedRun this
local function run_once(element, tags, run, this)
  test = this
  local sound = run_in_loop(element, tags, function()
    busted.safe("it", run, element)
    return this.status == "success"
  end)
  local cancellation, parent = this.cancellation, busted.context.parent(element)
  if cancellation then
    announce({ "error", "it" }, element, parent, cancellation.message, cancellation.trace)
  end
  test = nil
  if this.status and not sound and this.status ~= "error" then this.status = "failure" end
  return this
end

--- The first event of a run that tells of a failure or an error. Its fourth value is the message.
---@param this lull.BustedRun
---@return table?
local function find_fault(this)
  for _, event in ipairs(this.events) do
    if event[1][1] == "failure" or event[1][1] == "error" then return event end
  end
end

--- What to add to the message of a run that has failed: its seed, its story, and how to replay it.
---@param element table
---@param failed lull.BustedRun
---@param run_with fun(choices: string): lull.BustedRun
---@return string
local function explain(element, failed, run_with)
  local story, choices = nil, failed.choices ~= "all" and failed.choices or nil
  if not replay and not failed.is_late then
    story, choices = search.shrink(function(trial)
      local fault = find_fault(run_with(trial))
      return fault and tostring(fault[4])
    end)
  end
  local lines =
    { ("\nseed %d failed, which LULL_SEED=%d replays"):format(failed.seed, failed.seed) }
  lines[#lines + 1] = story
  lines[#lines + 1] = choices and "to replay just that:" or "to replay it:"
  lines[#lines + 1] = "  " .. settings.replay_command(tostring(element.name), failed.seed, choices)
  return table.concat(lines, "\n")
end

--- Runs the test under one seed after another. busted hears only of the last run.
---@param element table
---@param tags lull.BustedSettings
---@param run function
---@return lull.BustedRun
local function explore(element, tags, run)
  local tick, time = busted.monotime(), busted.gettime()
  local function run_with(seed, choices, deadline)
    local this = { seed = seed, choices = choices, deadline = deadline, events = {} }
    return run_once(element, tags, run, this)
  end
  local last, fault
  for seed = replay and replay.seed or 1, replay and replay.seed or tags.seeds do
    last = run_with(seed, replay and replay.choices or "all", tags.timeout and tick + tags.timeout)
    fault = find_fault(last)
    if fault or last.status == "pending" then break end
  end
  if fault then
    local note = explain(element, last, function(choices)
      return run_with(last.seed, choices)
    end)
    fault[4] = tostring(fault[4]) .. note
  end
  element.starttick, element.starttime = tick, time
  for _, event in ipairs(last.events) do
    publish(table.unpack(event, 1, event.n))
  end
  return last
end

--- The end of a test is announced only after its `after_each` and its loop, which may yet fail it.
---@param element table
---@param run function
local function run_test(element, run)
  local parent, tags = busted.context.parent(element), settings_of(element)
  if not lazy_setup(parent) then return end
  local last = tags.seeds and explore(element, tags, run) or run_once(element, tags, run, {})
  if last.status then safe_publish("test", { "test", "end" }, element, parent, last.status) end
end

--- busted's `safe`, in a task. A block that keeps catching its cancellation has it raised again at
--- each catch, and so also out of the middle of `safe`.
---@param descriptor string
---@param run function
---@param element table
---@return table status
local function run_block(descriptor, run, element)
  local ok, status = pcall(safe, descriptor, run, element)
  if ok then return status end
  busted.context.pop()
  if lull.kind(status) ~= "cancelled" then error(status, 0) end
  return busted.status "failure"
end

---@param descriptor string
---@param run function
---@param element table
---@return table status
local function run_fixture(descriptor, run, element)
  local status, sound = busted.status "error", false
  safe(descriptor, function()
    sound = run_in_loop(element, settings_of(element), function()
      status = run_block(descriptor, run, element)
      return status:success()
    end)
  end, element)
  return sound and status or busted.status "error"
end

function busted.safe(descriptor, run, element)
  if test and is_cleanup[descriptor] then
    return lull.shield(run_block, descriptor, run, element)
  end
  if test then return run_block(descriptor, run, element) end
  if has_own_loop[descriptor] then return run_fixture(descriptor, run, element) end
  if descriptor == "it" and element.descriptor == "it" then
    return safe(descriptor, function()
      run_test(element, run)
    end, element)
  end
  return safe(descriptor, run, element)
end

function busted.publish(channel, ...)
  local _, _, message, trace = ...
  local is_cancellation = channel[1] == "error" and channel[2] == "it" and cancellations[trace]
  if not test or test.cancellation or not is_cancellation then return announce(channel, ...) end
  test.cancellation = { message = message, trace = trace }
end

function busted.safe_publish(descriptor, channel, element, ...)
  if test and channel[1] == "test" and channel[2] == "end" then
    test.status = select(2, ...)
    return true
  end
  return safe_publish(descriptor, channel, element, ...)
end

---@param frame debuginfo
---@return boolean
local function is_users(frame)
  return frame.what ~= "C"
    and not frame.source:find "^=%[lull%] "
    and not frame.source:find "luassert[/\\]"
    and frame.source:match "^(.*[/\\])" ~= busted_folder
end

--- busted's own would blame lull's Lua modules, cut off the stack that an error first came from,
--- and after a tail call run off the end of the task's stack.
function busted.getTrace(element, level, message)
  for above = level or 3, math.maxinteger do
    local frame = debug.getinfo(above, "S")
    if frame == nil or is_users(frame) then
      local trace = frame and get_trace(element, above + 1, message)
        or trace_of_element(element, message, "\n")
      trace.traceback = trace.traceback .. first_stack()
      cancellations[trace] = lull.kind(message) == "cancelled" or nil
      return trace
    end
  end
end

return true
