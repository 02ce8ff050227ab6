-- What one running program should be seeing: its scopes, its waits and its errors.
--
-- The model only watches, from `<close>` handlers. It catches nothing, raises nothing and never
-- waits, so the program runs as it would without it.
local lull = require "lull"

local Model = {}
Model.__index = Model

-- `observer` has `printed()`, which gives what is new on stderr, and `violated(property, detail)`
-- and `reached(situation)`.
function Model.new(observer)
  return setmetatable({
    observer = observer,
    printed = "",
    now = 0,
    moment = 0, -- counts the events that were seen
    watches = 0, -- how many are open
    deadlocks = 0,
    scopes = {},
    waits = {}, -- those under way
    scope_of_task = {}, -- the innermost
    cancellations = {}, -- the errors that waits have raised
    failures = {},
    unwinding = {}, -- the errors for which a cleanup is running, and how many are
    was_caught = {}, -- by the number of the failure
    shared = {}, -- queues and the like, with a `check_rest` and perhaps a `check_end` of their own
    objects = setmetatable({}, { __mode = "k" }), -- what must be collected after the run
  }, Model)
end

function Model:check(holds, property, detail, ...)
  if not holds then self.observer.violated(property, detail:format(...)) end
end

function Model:reach(situation, condition)
  if condition then self.observer.reached(situation) end
end

-- Scopes

-- A scope may have: `cancelled`; `deadline`; `is_shield`; `is_run`; `is_group`; `is_daemon`; and
-- `is_unsure`, where the model does not follow all that may cancel it.
function Model:new_scope(parent, scope)
  scope.parent, scope.is_open, scope.children = parent, true, {}
  table.insert(self.scopes, scope)
  return scope
end

function Model:scope()
  return self.scope_of_task[lull.current()]
end

local function has_failed_child(group)
  for _, child in ipairs(group.children) do
    if child.task:status() == "failed" then return true end
  end
  return false
end

local function has_only_daemons(group)
  for _, child in ipairs(group.children) do
    if not (child.is_daemon or child.task:done()) then return false end
  end
  return group.has_body_ended
end

local function is_itself_cancelled(scope, time)
  return scope.cancelled
    or (scope.deadline and scope.deadline <= time)
    or (scope.is_group and has_failed_child(scope))
    or (scope.is_daemon and has_only_daemons(scope.parent))
end

local function is_reached(scope, time, counts_unsure)
  if scope == nil then return false end
  if is_itself_cancelled(scope, time) or (counts_unsure and scope.is_unsure) then return true end
  return not scope.is_shield and is_reached(scope.parent, time, counts_unsure)
end

function Model:is_cancelled(scope)
  return is_reached(scope, self.now, false)
end

function Model:may_be_cancelled(scope)
  return is_reached(scope, self.now, true)
end

-- Events

function Model:count_timers()
  local count = 0
  for _, scope in ipairs(self.scopes) do
    if scope.is_open and scope.deadline and scope.deadline > self.now then count = count + 1 end
  end
  for wait in pairs(self.waits) do
    if wait.deadline and wait.deadline < math.huge then count = count + 1 end
  end
  return count
end

function Model:count_waits(kind, subject)
  local count = 0
  for wait in pairs(self.waits) do
    if wait.kind == kind and wait.subjects[subject] then count = count + 1 end
  end
  return count
end

-- No task was ready just before this event, so each wait that is under way was really stuck.
function Model:check_rest()
  for wait in pairs(self.waits) do
    local is_cancelled = self:is_cancelled(wait.scope)
    self:check(not is_cancelled, "cancellation sticks", "a cancelled %s went on waiting", wait.kind)
  end
  local timers, most = lull.stats().timers, self:count_timers()
  self:check(timers <= most, "nothing is left", "%d timers, for %d deadlines", timers, most)
  for _, object in ipairs(self.shared) do
    object:check_rest()
  end
end

function Model:read_printed()
  local text = self.observer.printed()
  self.printed = self.printed .. text
  return text
end

function Model:notice_deadlock()
  self:check(self:count_timers() == 0, "a deadlock is real", "a timer was still to fire")
  self:check_rest()
  self.deadlocks = self.deadlocks + 1
  for _, scope in ipairs(self.scopes) do
    scope.is_unsure = true
  end
end

-- Comes before everything that the program does or sees. Returns the event's moment.
function Model:tick()
  if lull.now() > self.now then
    self.now = lull.now() - 0.5
    self:check_rest()
    self.now = lull.now()
  end
  if self:read_printed():find "lull: deadlock" then self:notice_deadlock() end
  self.moment = self.moment + 1
  return self.moment
end

local Watch = {}

function Watch:__close(err)
  local model = self.model
  model:tick()
  model:check(not self.is_closed, "each <close> runs once", "one ran twice")
  model:check_error(err)
  self.is_closed, model.watches = true, model.watches - 1
  self.on_exit(err)
end

-- For `<close>`: calls `on_exit` with the error that leaves the block, or with nil.
function Model:watch(on_exit)
  self:tick()
  self.watches = self.watches + 1
  return setmetatable({ model = self, on_exit = on_exit }, Watch)
end

-- For `<close>`, around a wait. `wait` has a `kind`, and may have `subjects`, `deadline`,
-- `hands_over`, and the `task` that it awaits.
function Model:watch_wait(wait)
  local was_cancelled
  local watch = self:watch(function(err)
    self.waits[wait] = nil
    local is_cancelled, raised = self:is_cancelled(wait.scope), lull.kind(err) == "cancelled"
    local is_served = wait.hands_over and err == nil and not was_cancelled
    local holds = raised or self:may_be_restored(err) or is_served or not is_cancelled
    self:check(holds, "cancellation sticks", "a cancelled %s gave %s", wait.kind, err or "no error")
    self:reach(wait.kind .. " served and then cancelled", is_served and is_cancelled)
    if raised and not (self:may_be_restored(err) or wait.task and wait.task:done()) then
      self.cancellations[err], self.objects[err] = true, "a cancellation"
      self:check_reach(err, wait.scope, wait.kind)
    end
  end)
  wait.scope, wait.began = self:scope(), self.moment
  was_cancelled = self:is_cancelled(wait.scope)
  self.waits[wait] = true
  return watch
end

-- For `<close>`: calls `fn`.
function Model:cleanup(fn)
  return self:watch(function(err)
    if err == nil then return fn() end
    self.unwinding[err] = (self.unwinding[err] or 0) + 1
    local _ <close> = self:watch(function()
      self.unwinding[err] = self.unwinding[err] - 1
    end)
    fn()
  end)
end

-- In a cleanup, the real error that is unwinding is raised in place of a cancellation.
function Model:may_be_restored(err)
  return (self.unwinding[err] or 0) > 0 and not self.cancellations[err]
end

-- `err` has come out of `what` into `scope`.
function Model:check_reach(err, scope, what)
  local holds = not self.cancellations[err] or self:may_be_cancelled(scope)
  self:check(holds, "cancellation stays in its scope", "%s raised '%s' outside it", what, err)
end

-- Errors

local Failure = {}

function Failure:__tostring()
  return ("failure <%d>"):format(self.number)
end

-- Tables and strings take turns.
function Model:new_failure()
  self:tick()
  local number = #self.failures + 1
  local failure = setmetatable({ number = number }, Failure)
  self.objects[failure] = "an error"
  self.failures[number] = number % 2 == 0 and tostring(failure) or failure
  return self.failures[number]
end

-- coroutine.wrap puts a position before a string, as Lua's own does.
function Model:number_of_failure(err)
  local number = tonumber(tostring(err):match "failure <(%d+)>$")
  local failure = self.failures[number]
  return (failure == err or type(failure) == "string" and type(err) == "string") and number or nil
end

function Model:check_error(err)
  local is_known = err == nil
    or lull.kind(err)
    or self:number_of_failure(err)
    or (self.has_misused_lock and tostring(err):find "already holds the lock$")
  self:check(is_known, "errors arrive unchanged", "the program never raised '%s'", err)
end

function Model:catch(err)
  self:check_error(err)
  local number = self:number_of_failure(err)
  if number then self.was_caught[number] = true end
end

function Model:check_end()
  self:read_printed()
  for number, failure in ipairs(self.failures) do
    local was_printed = self.printed:find(tostring(failure), 1, true)
    local holds = self.was_caught[number] or was_printed
    self:check(holds, "no error is lost", "%s was neither raised nor printed", failure)
    self:reach("error printed", was_printed)
  end
  self:check(self.watches == 0, "each <close> runs once", "%d never ran", self.watches)
  local stats = lull.stats()
  self:check(stats.tasks == 0, "nothing is left", "%d tasks", stats.tasks)
  self:check(stats.timers == 0, "nothing is left", "%d timers", stats.timers)
  for _, object in ipairs(self.shared) do
    if object.check_end then object:check_end() end
  end
end

return Model
