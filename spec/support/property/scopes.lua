-- lull's tasks, scopes and combinators, as a program sees them: each calls the real one, and holds
-- it against the model.
local lull = require "lull"

local OUTLIVES = "no child outlives its group"

return function(model, checked)
  -- Calls `fn` with `scope` as this task's innermost, and notes there how it ended.
  local function call_in(scope, fn, ...)
    local task = lull.current()
    local outer = model.scope_of_task[task]
    local _ <close> = model:watch(function(err)
      model.scope_of_task[task] = outer
      scope.has_body_ended, scope.error, scope.ended = true, err, model.moment
      if scope.on_end then scope.on_end(err) end
    end)
    model.scope_of_task[task], model.objects[task] = scope, "a task"
    return fn(...)
  end

  -- For `<close>`, around the call that opens `scope`.
  local function watch_scope(name, scope, on_exit)
    return model:watch(function(err)
      scope.is_open = false
      for _, child in ipairs(scope.children) do
        model:check(child.task:done(), OUTLIVES, "%s ended before one of its tasks", name)
      end
      model:check_reach(err, scope.parent, name)
      if on_exit then on_exit(err) end
    end)
  end

  local function is_real(err)
    return err ~= nil and lull.kind(err) ~= "cancelled"
  end

  local function check_raised(name, err, expected)
    local is_restored = lull.kind(expected) == "cancelled" and model:may_be_restored(err)
    model:check(
      err == expected or is_restored,
      "no error is lost",
      "%s gave %s for %s",
      name,
      err,
      expected
    )
  end

  local function enclosing_run()
    local scope = model:scope()
    while not scope.is_run do
      scope = scope.parent
    end
    return scope
  end

  -- Tasks

  local Task = {}
  Task.__index = Task

  function Task:cancel()
    model:tick()
    self.scope.cancelled = true
    self.scope.task:cancel()
  end

  function Task:await()
    local _ <close> = model:watch_wait { kind = "await", task = self.scope.task }
    self.scope.task:await()
  end

  local function spawn_under(owner, spawn, options, fn)
    if fn == nil then return spawn_under(owner, spawn, {}, options) end
    model:tick()
    local scope = model:new_scope(owner, { is_daemon = options.daemon, is_unsure = options.daemon })
    scope.task = spawn(options, function()
      local is_cancelled = model:is_cancelled(scope)
      model:check(not is_cancelled, "cancellation sticks", "a cancelled task was started")
      call_in(scope, fn)
    end)
    model:check(owner.is_open, OUTLIVES, "a task was spawned into a group that had ended")
    model.objects[scope.task] = "a task"
    table.insert(owner.children, scope)
    return setmetatable({ scope = scope }, Task)
  end

  function checked.spawn(...)
    return spawn_under(enclosing_run(), lull.spawn, ...)
  end

  function checked.sleep(seconds)
    local wait = { kind = "sleep", deadline = lull.now() + seconds }
    local _ <close> = model:watch_wait(wait)
    lull.sleep(seconds)
    local off = lull.now() - wait.deadline
    model:check(off == 0, "timers are on time", "a sleep of %s s was off by %s", seconds, off)
  end

  -- Groups and runs

  local function cancel_on_error(scope)
    return function(err)
      if err ~= nil then scope.cancelled = true end
    end
  end

  -- The scope of the body or child that failed first, and how many failed.
  local function first_to_fail(group)
    local first = group.error ~= nil and group or nil
    local count = is_real(group.error) and 1 or 0
    for _, child in ipairs(group.children) do
      if child.task:status() == "failed" then
        count = count + 1
        if not first or child.ended < first.ended then first = child end
      end
    end
    return first, count
  end

  local function check_group_exit(scope, err)
    local first, count = first_to_fail(scope)
    model:reach("several failures in a group", count > 1)
    model:check(count == 0 or err ~= nil, "no error is lost", "a group that failed returned")
    if first and is_real(first.error) then check_raised("a group", err, first.error) end
    local holds = err ~= nil or not model:is_cancelled(scope.parent)
    model:check(holds, "cancellation sticks", "a group returned into a cancelled scope")
  end

  local function checked_group(group, scope)
    model.objects[group] = "a group"
    local function spawn(...)
      return group:spawn(...)
    end
    return {
      spawn = function(_, ...)
        return spawn_under(scope, spawn, ...)
      end,
      cancel = function()
        model:tick()
        scope.cancelled = true
        group:cancel()
      end,
    }
  end

  function checked.group(fn)
    local scope = model:new_scope(model:scope(), { is_group = true })
    scope.on_end = cancel_on_error(scope)
    local _ <close> = watch_scope("a group", scope, function(err)
      check_group_exit(scope, err)
    end)
    lull.group(function(group)
      call_in(scope, fn, checked_group(group, scope))
    end)
  end

  -- Returns the main function for a run, and its scope.
  local function prepare_run(parent, fn)
    local scope = model:new_scope(parent, { is_run = true })
    local main = model:new_scope(scope, { on_end = cancel_on_error(scope) })
    return function()
      call_in(main, fn)
    end, scope
  end

  function checked.run(fn)
    local main, scope = prepare_run(model:scope(), fn)
    local _ <close> = watch_scope("a run", scope, function(err)
      model.has_inner_deadlock = model.has_inner_deadlock or lull.kind(err) == "deadlock"
    end)
    lull.run(main)
  end

  -- Timeouts, shields and cleanup

  local function check_timeout_exit(scope, err)
    if scope.error == nil or is_real(scope.error) then
      model:reach("error out of an expired timeout", err and scope.deadline <= model.now)
      return check_raised("a timeout", err, scope.error)
    end
    model:check(err ~= nil, "cancellation sticks", "a timeout returned after its cancellation")
    if lull.kind(err) ~= "timeout" or model:may_be_restored(err) then return end
    model:check(scope.deadline <= model.now, "timers are on time", "a timeout came early")
    local holds = not model:is_cancelled(scope.parent)
    model:check(holds, "cancellation sticks", "a timeout absorbed an outer cancellation")
  end

  function checked.timeout(seconds, fn, ...)
    model:tick()
    local scope = model:new_scope(model:scope(), { deadline = lull.now() + seconds })
    local _ <close> = watch_scope("a timeout", scope, function(err)
      check_timeout_exit(scope, err)
    end)
    lull.timeout(seconds, call_in, scope, fn, ...)
  end

  function checked.shield(fn)
    local scope = model:new_scope(model:scope(), { is_shield = true })
    local _ <close> = model:watch(function(err)
      check_raised("a shield", err, scope.error)
    end)
    lull.shield(call_in, scope, fn)
  end

  function checked.defer(fn)
    local watch = model:watch(function()
      call_in(model:new_scope(model:scope(), { is_shield = true }), fn)
    end)
    return lull.defer(function()
      local _ <close> = watch
    end)
  end

  function checked.try(...)
    local ok, err = lull.try(...)
    model:check(not model.cancellations[err], "cancellation sticks", "lull.try caught '%s'", err)
    return ok, err
  end

  -- Combinators

  -- Opens the scope of a combinator's jobs. `stops(err)` tells whether the end of one job cancels
  -- the rest. Returns a function that wraps a job, and an object for `<close>`.
  local function open_jobs(name, parent, stops)
    local scope, running, given = model:new_scope(parent, { is_unsure = true }), 0, {}
    local function on_end(err)
      running = running - 1
      if stops(err) then scope.cancelled = true end
    end
    local function wrap(job)
      if getmetatable(job) == Task then
        job.scope.is_unsure, given[#given + 1] = true, job.scope.task
        return job.scope.task
      end
      return function(...)
        model:check(scope.is_open, OUTLIVES, "a job began after %s had ended", name)
        running = running + 1
        call_in(model:new_scope(scope, { on_end = on_end }), job, ...)
      end
    end
    return wrap,
      model:watch(function()
        scope.is_open = false
        for _, task in ipairs(given) do
          if not task:done() then running = running + 1 end
        end
        model:check(running == 0, OUTLIVES, "%s ended before %d of its jobs", name, running)
      end)
  end

  local function wrap_all(wrap, jobs)
    for index, job in ipairs(jobs) do
      jobs[index] = wrap(job)
    end
    return jobs
  end

  local function always()
    return true
  end

  local function never()
    return false
  end

  local function on_error(err)
    return err ~= nil
  end

  local function combinator(name, stops)
    return function(jobs)
      local wrap, watch = open_jobs(name, model:scope(), stops)
      local _ <close> = watch
      return lull[name](wrap_all(wrap, jobs))
    end
  end

  local gather_settled = combinator("gather_settled", never)
  checked.gather, checked.race = combinator("gather", on_error), combinator("race", always)

  function checked.gather_settled(jobs)
    for _, outcome in ipairs(gather_settled(jobs)) do
      model:catch(outcome.error)
    end
  end

  function checked.as_completed(jobs)
    local wrap, watch = open_jobs("as_completed", enclosing_run(), never)
    local completions = lull.as_completed(wrap_all(wrap, jobs))
    return setmetatable({}, {
      __call = function()
        return completions()
      end,
      __close = function(_, err)
        local _ <close> = watch
        debug.getmetatable(completions).__close(completions, err)
      end,
    })
  end

  -- A generator runs in the caller's task: inside the pool's scope, and outside it as it is closed.
  local function pool(name)
    return function(source, fn, options)
      local wrap, watch = open_jobs(name, model:scope(), on_error)
      local _ <close> = watch
      if type(source) == "table" and source.lend then
        source, fn = source:lend(fn)
      end
      local scope = model:new_scope(model:scope(), { is_unsure = true })
      call_in(scope, lull[name], source, wrap(fn), options)
    end
  end

  checked.each, checked.map = pool "each", pool "map"
  checked.generator = lull.generator

  -- Runs `fn` as the whole program.
  return function(seed, fn)
    local main = prepare_run(nil, fn)
    local _, err = pcall(lull.run, { virtual_time = true, seed = seed, slow = 0 }, main)
    model:catch(err)
    model:reach("deadlock", model.deadlocks > 0)
    model:reach("success", err == nil)
    local holds = model.deadlocks == 0 or model.has_inner_deadlock or lull.kind(err) == "deadlock"
    model:check(holds, "no error is lost", "a run that deadlocked gave %s", err)
  end
end
