-- lull's locks, semaphores and events, as a program sees them.
local lull = require "lull"

local ONE_HOLDER = "a lock has one holder"

return function(model, checked)
  local Permits = {}
  Permits.__index = Permits

  -- A task that came earlier and still waits must have been given a permit, unless it was cancelled
  -- or had to give the others a turn before it could join the line.
  function Permits:count_earlier(began)
    local count = 0
    for wait in pairs(model.waits) do
      local is_earlier = wait.kind == "acquire" and wait.subjects[self] and wait.began < began
      if is_earlier and not model:may_be_cancelled(wait.scope) then count = count + 1 end
    end
    return model.has_burst and 0 or count
  end

  function Permits:hold(guard, began)
    if guard == nil then return nil end
    model:tick()
    self.held, self.holder = self.held + 1, lull.current()
    model:check(self.held <= self.total, ONE_HOLDER, "%d hold %d permits", self.held, self.total)
    local is_fair = self.held + self:count_earlier(began) <= self.total
    model:check(is_fair, "waiters are served in order", "a task overtook another")
    return model:watch(function()
      local _ <close> = guard
      self.held, self.holder = self.held - 1, nil
    end)
  end

  -- A generator or a handler may take the lock that its own task holds.
  function Permits:note_misuse()
    if self.is_lock and self.holder == lull.current() then model.has_misused_lock = true end
  end

  function Permits:acquire()
    self:note_misuse()
    local wait = { kind = "acquire", subjects = { [self] = true }, hands_over = true }
    local guard
    do
      local _ <close> = model:watch_wait(wait)
      guard = self.real:acquire()
    end
    return self:hold(guard, wait.began)
  end

  function Permits:try_acquire()
    self:note_misuse()
    local began = model:tick()
    return self:hold(self.real:try_acquire(), began)
  end

  function Permits:check_rest()
    local holds = self.held == self.total or model:count_waits("acquire", self) == 0
    model:check(holds, "nobody waits in vain", "a task waits for a permit that nobody holds")
  end

  function Permits:check_end()
    local free = 0
    if self.is_lock then
      free = self.real:locked() and 0 or 1
    else
      while free <= self.total and self.real:try_acquire() do
        free = free + 1
      end
    end
    model:check(free == self.total, ONE_HOLDER, "%d of %d permits are free", free, self.total)
  end

  local function share(class, object)
    table.insert(model.shared, setmetatable(object, class))
    return object
  end

  function checked.lock()
    return share(Permits, { real = lull.lock(), total = 1, held = 0, is_lock = true })
  end

  function checked.semaphore(total)
    return share(Permits, { real = lull.semaphore(total), total = total, held = 0 })
  end

  local Event = {}
  Event.__index = Event

  function Event:set()
    self.last_set = model:tick()
    self.real:set()
  end

  function Event:clear()
    model:tick()
    self.real:clear()
  end

  function Event:wait()
    local wait, was_set = { kind = "event", subjects = { [self] = true } }, self.real:is_set()
    local _ <close> = model:watch_wait(wait)
    self.real:wait()
    local holds = was_set or self.last_set > wait.began
    model:check(holds, "waiters are served in order", "a task passed an event that was not set")
  end

  function Event:check_rest()
    local holds = not self.real:is_set()
      or model:count_waits("event", self) + model:count_waits("select", self) == 0
    model:check(holds, "nobody waits in vain", "a task waits for an event that is set")
  end

  function checked.event()
    return share(Event, { real = lull.event(), last_set = 0 })
  end
end
