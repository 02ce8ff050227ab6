--- The helper for `busted --helper=lull.busted`: runs each test, setup and teardown in a loop.
---
--- busted ignores a replaced `it`, but calls every block through its `safe`: once around a whole
--- test with its hooks, and once more for each part. The loop starts at the outer call, so that
--- busted's message handler runs in the task that fails and sees the test's own stack.
local import = ...
local core = import "native.core"
local lull = require "lull"

--- busted 2.1 gives a helper only a facade, whose `__index` closes over the runner itself.
---@return table
local function find_runner()
  local facade = getmetatable(package.loaded.busted)
  local _, runner = debug.getupvalue(facade and facade.__index or print, 1)
  if type(runner) == "table" and runner.safe then return runner end
  error("lull.busted is a helper for busted: run 'busted --helper=lull.busted'", 0)
end

local busted = find_runner()
local lazy_setup = require "busted.block"(busted).lazySetup
local safe, safe_publish, get_trace = busted.safe, busted.safe_publish, busted.getTrace
local publish = busted.publish
local busted_folder = debug.getinfo(safe, "S").source:match "^(.*[/\\])"

local has_own_loop =
  { strict_setup = true, strict_teardown = true, lazy_setup = true, lazy_teardown = true }
local is_cleanup = { finally = true, after_each = true }

--- The test that is running. Its `status` is set once busted has tried to announce its end. The
--- error of its `cancellation` is held back until it is known whether a deadlock caused it.
---@type {status: string?, cancellation: {message: string, trace: table}?}?
local test

---@param element table?
---@param tag string
---@return boolean
local function has_tag(element, tag)
  if element == nil or element.descriptor == "file" then return false end
  if tostring(element.name):find("#" .. tag .. "%f[^%w_-]") then return true end
  return has_tag(busted.context.parent(element), tag)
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
  lull.shield(lull.sleep, 0)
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
  publish(channel, element, busted.context.parent(element), text, trace)
end

--- A test that a deadlock or a strict run cut short fails once, at the line where it waited.
---@param element table
---@param message string
local function report_deadlock(element, message)
  local cancellation = test and test.cancellation
  if test and cancellation then
    test.cancellation, test.status = nil, "failure"
    cancellation.trace.message = message
  end
  report(element, message, cancellation and cancellation.trace)
end

--- Runs `body`, which raises nothing and returns whether it passed, in a loop of its own. Returns
--- false if it has reported a fault of the loop.
---@param element table
---@param body fun(): boolean
---@return boolean
local function run_in_loop(element, body)
  local leftovers, traceback
  local function main()
    local passed = body()
    leftovers = cancel_leftovers()
    -- A block that was cut short had no chance to end its tasks.
    if not passed then leftovers = nil end
  end
  local function keep_traceback(err)
    traceback = "\n" .. first_stack()
    return err
  end
  local options =
    { virtual_time = has_tag(element, "virtual"), strict = has_tag(element, "strict") }
  local arguments = (options.virtual_time or options.strict) and { options, main } or { main }
  local ok, err = xpcall(lull.run, keep_traceback, table.unpack(arguments))
  if leftovers then report(element, leftovers) end
  if lull.kind(err) == "deadlock" or lull.kind(err) == "strict" then
    report_deadlock(element, tostring(err))
  elseif not ok then
    local message = busted.rewriteMessage(element, err, trace_of_element(element, err))
    message = "a task failed and was never awaited: " .. message
    report(element, message, trace_of_element(element, message, traceback))
  end
  return ok and not leftovers
end

--- The end of a test is announced only after its `after_each` and its loop, which may yet fail it.
---@param element table
---@param run function
local function run_test(element, run)
  local parent = busted.context.parent(element)
  if not lazy_setup(parent) then return end
  local this = {}
  test = this
  local sound = run_in_loop(element, function()
    safe("it", run, element)
    return this.status == "success"
  end)
  test = nil
  if this.cancellation then
    publish({ "error", "it" }, element, parent, this.cancellation.message, this.cancellation.trace)
  end
  if this.status == nil then return end
  local status = (sound or this.status == "error") and this.status or "failure"
  safe_publish("test", { "test", "end" }, element, parent, status)
end

---@param descriptor string
---@param run function
---@param element table
---@return table status
local function run_fixture(descriptor, run, element)
  local status = busted.status "error"
  local sound = run_in_loop(element, function()
    status = safe(descriptor, run, element)
    return status:success()
  end)
  return sound and status or busted.status "error"
end

function busted.safe(descriptor, run, element)
  if test and is_cleanup[descriptor] then return lull.shield(safe, descriptor, run, element) end
  if test then return safe(descriptor, run, element) end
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
  local is_cancellation = channel[1] == "error"
    and channel[2] == "it"
    and lull.kind(trace and trace.message) == "cancelled"
  if not test or test.cancellation or not is_cancellation then return publish(channel, ...) end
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
      return trace
    end
  end
end

return true
