-- lull.select, as a program sees it. Exactly one argument takes effect, or none: only the one that
-- is returned is entered in its queue's history, so the queues' own checks find any other that took
-- an item or put one.
local lull = require "lull"

local ONE = "a select gives one argument that is ready"

-- What lull is given for an argument, and the subject that the argument waits on.
local function unwrap(argument)
  if type(argument) == "number" then return argument end
  if argument[1] then return { argument[1].real, put = argument.put }, argument[1].room end
  return argument.real or argument.scope.task, argument
end

return function(model, checked)
  local function begin_wait(arguments)
    local wait, reals = { kind = "select", subjects = {}, hands_over = true }, {}
    for index, argument in ipairs(arguments) do
      local real, subject = unwrap(argument)
      reals[index], wait.subjects[subject or wait] = real, true
      if type(real) == "table" then argument[1]:offer(argument.put, 0) end
      if getmetatable(real) == "lull.Task" then wait.task = real end
      if type(real) == "number" then
        wait.deadline = math.min(wait.deadline or math.huge, lull.now() + real)
      end
    end
    return wait, reals
  end

  local function take_effect(wait, argument, real, item, was_set)
    local kind = getmetatable(real) or type(real)
    model:reach("select chose a " .. kind, true)
    wait.hands_over = kind == "lull.Queue" or kind == "table"
    if kind == "lull.Queue" then
      model:check(argument:receive(item, wait.began), ONE, "a queue came without an item")
    elseif kind == "table" then
      argument.put.put_ended = model:tick()
    elseif kind == "lull.Event" then
      model:check(was_set or argument.last_set > wait.began, ONE, "the event was not set")
    elseif kind == "lull.Task" then
      model:check(real:done(), ONE, "the task has not ended")
    else
      model:check(lull.now() == wait.deadline, "timers are on time", "a select was not")
    end
  end

  function checked.select(...)
    local arguments, was_set = { ... }, false
    local wait, reals = begin_wait(arguments)
    for _, real in ipairs(reals) do
      was_set = was_set or getmetatable(real) == "lull.Event" and real:is_set()
    end
    local _ <close> = model:watch_wait(wait)
    local chosen, item = lull.select(table.unpack(reals))
    for index, real in ipairs(reals) do
      if real == chosen then return take_effect(wait, arguments[index], real, item, was_set) end
    end
    model:check(false, ONE, "it gave %s", chosen)
  end
end
