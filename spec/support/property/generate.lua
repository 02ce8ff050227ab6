-- Writes a random program for a seed, as Lua source: ordinary use of lull, with these globals:
--
--   item()        a new item for a queue
--   failure()     a new error value
--   caught(...)   takes the results of pcall, lull.try or coroutine.resume
--   cleanup(fn)   for `<close>`: calls `fn`, unshielded
--   burst(n)      makes `n` waits that need not suspend
--   resume_all(coroutine)
--
-- Loops are bounded, since a queue is closed after so many items. So a program ends, if only by a
-- deadlock. Times are small whole numbers, so that many things happen at the same instant.
local random = math.random

local MOST_DEPTH = 6
local TIMES = { 0, 0, 1, 1, 1, 2, 2, 3, 5 }

local function pick(list)
  return list[random(#list)]
end

local function one_in(count)
  return random(count) == 1
end

local function with(list, value)
  local longer = { table.unpack(list) }
  longer[#longer + 1] = value
  return longer
end

-- A place in the program. It knows its depth, the `groups` and `tasks` that are in sight, the locks
-- that are `held` and whether it `may_yield`, and inherits the rest from the place around it.
local Place = {}

function Place:line(format, ...)
  table.insert(self.lines, ("  "):rep(self.depth) .. format:format(...))
end

function Place:new_name(prefix)
  return prefix .. #self.lines
end

function Place:inside(changes)
  changes.depth = self.depth + 1
  return setmetatable(changes, { __index = self })
end

function Place:statement()
  local kind
  repeat
    kind = pick(self.kinds)
  until not kind.nests or (self.depth < MOST_DEPTH and #self.lines < self.most_lines)
  if kind.needs and not kind.needs(self) then return self:line("lull.sleep(%d)", pick(TIMES)) end
  kind.write(self)
end

function Place:statements(count)
  for _ = 1, count or random(4) do
    self:statement()
  end
end

function Place:block(opening, closing, changes)
  self:line("%s", opening)
  self:inside(changes or {}):statements()
  self:line("%s", closing)
end

-- What changes on entering another task, a coroutine, and a scope or handler.
local function in_task()
  return { may_yield = false, held = {} }
end

local function in_coroutine()
  return { may_yield = true }
end

local function in_scope()
  return { may_yield = false }
end

function Place:spawn(call)
  local name = self:new_name "task"
  local options = one_in(8) and "{ daemon = true }, " or ""
  self:block(("local %s = %s(%sfunction()"):format(name, call, options), "end)", in_task())
  self.tasks = with(self.tasks, name)
end

function Place:jobs(opening, closing)
  self:line("%s", opening)
  local list = self:inside {}
  for _ = 1, random(3) do
    if #self.tasks > 0 and one_in(5) then
      list:line("%s,", pick(self.tasks))
    else
      list:block("function()", "end,", in_task())
    end
  end
  self:line("%s", closing)
end

function Place:generator()
  local name = self:new_name "generator"
  self:line("local %s <close> = lull.generator(function()", name)
  local body = self:inside(in_coroutine())
  for _ = 1, random(3) do
    body:statements(random(2))
    body:line "coroutine.yield(true)"
  end
  self:line "end)"
  return name
end

local KINDS = {}

-- `weight` is how often it is chosen. A statement that lacks what it `needs` becomes a sleep.
local function simple(weight, write, needs)
  KINDS[#KINDS + 1] = { weight = weight, write = write, needs = needs }
end

local function nesting(weight, write, needs)
  simple(weight, write, needs)
  KINDS[#KINDS].nests = true
end

local function sees(field)
  return function(place)
    return #place[field] > 0
  end
end

-- Writes a wait: mostly bare, else under a deadline or with its cancellation swallowed.
local function wait(place, call, ...)
  call = call:format(...)
  if one_in(4) then
    place:line("caught(lull.try(lull.timeout, %d, function() %s end))", pick(TIMES), call)
  elseif one_in(6) then
    place:line("caught(pcall(function() %s end))", call)
  else
    place:line("%s", call)
  end
end

-- Time and failure

simple(6, function(place)
  wait(place, "lull.sleep(%d)", pick(TIMES))
end)

simple(1, function(place)
  place:line("caught(lull.try(lull.timeout, %d, lull.sleep, math.huge))", pick(TIMES))
end)

simple(1, function(place)
  place:line("burst(%d)", random(124, 129))
end)

simple(3, function(place)
  place:line "error(failure(), 0)"
end)

-- Queues

simple(7, function(place)
  wait(place, "%s:put(item(), %d)", pick(place.queues), random(3))
end)

simple(2, function(place)
  place:line("%s:try_put(item(), %d)", pick(place.queues), random(3))
end)

simple(5, function(place)
  wait(place, "%s:get()", pick(place.queues))
end)

simple(1, function(place)
  place:line("%s:try_get()", pick(place.queues))
end)

simple(6, function(place)
  local arguments, task = {}, #place.tasks > 0 and pick(place.tasks) or "event"
  for index = 1, random(4) do
    local queue = pick(place.queues)
    local put = ("{ %s, put = item() }"):format(queue)
    arguments[index] = pick { queue, queue, queue, put, put, "event", task, pick(TIMES) }
  end
  wait(place, "lull.select(%s)", table.concat(arguments, ", "))
end)

simple(1, function(place)
  place:line("%s:close()", pick(place.queues))
end)

nesting(1, function(place)
  place:block(("for _ in %s:items() do"):format(pick(place.queues)), "end")
end)

-- Locks and events

nesting(5, function(place)
  local name = pick { "lock", "lock", "semaphore" }
  if name == "lock" and place.held.lock then name = "semaphore" end
  place:line "do"
  local body = place:inside { held = { lock = place.held.lock or name == "lock" } }
  body:line("local _ <close> = %s:%s()", name, one_in(6) and "try_acquire" or "acquire")
  body:statements(random(2))
  place:line "end"
end)

simple(2, function(place)
  wait(place, "event:%s()", pick { "wait", "set", "set", "clear" })
end)

-- Tasks and scopes

nesting(5, function(place)
  local name = place:new_name "group"
  place:line("lull.group(function(%s)", name)
  local body = place:inside { may_yield = false, groups = with(place.groups, name) }
  for _ = 1, random(3) do
    body:spawn(name .. ":spawn")
  end
  body:statements(random(0, 3))
  place:line "end)"
end)

nesting(2, function(place)
  place:spawn(pick(place.groups) .. ":spawn")
end, sees "groups")

nesting(2, function(place)
  place:spawn "lull.spawn"
end)

simple(2, function(place)
  place:line("%s:cancel()", pick(place.groups))
end, sees "groups")

simple(4, function(place)
  place:line("%s:cancel()", pick(place.tasks))
end, sees "tasks")

simple(2, function(place)
  wait(place, "%s:await()", pick(place.tasks))
end, sees "tasks")

nesting(4, function(place)
  place:block(("lull.timeout(%d, function()"):format(pick(TIMES)), "end)", in_scope())
end)

nesting(2, function(place)
  place:block("lull.shield(function()", "end)", in_scope())
end)

nesting(1, function(place)
  place:block("lull.run(function()", "end)", in_task())
end)

-- Catching and cleaning up

nesting(4, function(place)
  place:block("caught(lull.try(function()", "end))", in_scope())
end)

-- A generator that caught an error while it was being closed would go on to yield, which is misuse.
nesting(1, function(place)
  place:block("assert(lull.try(function()", "end))")
end)

-- A bare pcall around cleanup may lose an error, so these catch from a scope.
nesting(2, function(place)
  local scope = pick { "lull.group", "lull.timeout, " .. pick(TIMES) }
  place:block(("caught(pcall(%s, function()"):format(scope), "end))", in_scope())
end)

nesting(5, function(place)
  local opening = ("local _ <close> = %s(function()"):format(pick { "cleanup", "lull.defer" })
  place:block(opening, "end)", in_scope())
end)

-- Generators and coroutines

nesting(2, function(place)
  local name = place:generator()
  place:line("for _ in %s do", name)
  local body = place:inside {}
  body:statements(random(0, 2))
  if one_in(3) then body:line "break" end
  place:line "end"
end)

nesting(1, function(place)
  place:block("for _ in coroutine.wrap(function()", "end) do end", in_coroutine())
end)

nesting(1, function(place)
  place:block("resume_all(coroutine.create(function()", "end))", in_coroutine())
end)

simple(2, function(place)
  place:line "coroutine.yield(true)"
end, function(place)
  return place.may_yield
end)

-- Combinators

nesting(3, function(place)
  place:jobs(("lull.%s({"):format(pick { "gather", "gather_settled", "race" }), "})")
end)

nesting(1, function(place)
  local name = place:new_name "completions"
  place:jobs(("local %s <close> = lull.as_completed({"):format(name), "})")
  place:block(("for _ in %s do"):format(name), "end")
end)

nesting(2, function(place)
  local source = one_in(3) and place:generator() or pick { "{ 1, 2, 3 }", pick(place.queues) }
  local opening = ("lull.%s(%s, function()"):format(pick { "each", "map" }, source)
  place:block(opening, ("end, { limit = %d })"):format(random(3)), in_task())
end)

-- Each program leaves out a random part of the kinds, so that the rest meet more often.
local function choose_kinds()
  local chosen, odds = {}, random(2, 5)
  for index, kind in ipairs(KINDS) do
    for _ = 1, (index > 1 and one_in(odds)) and 0 or kind.weight do
      chosen[#chosen + 1] = kind
    end
  end
  return chosen
end

local function declare_shared(place)
  for index = 1, random(3) do
    local name, order = "queue" .. index, pick { "fifo", "lifo", "priority" }
    place.queues[index] = name
    place:line("local %s = lull.queue { maxsize = %d, order = %q }", name, random(0, 3), order)
  end
  place:line "local lock = lull.lock()"
  place:line("local semaphore = lull.semaphore(%d)", random(3))
  place:line "local event = lull.event()"
end

return function(seed)
  math.randomseed(seed)
  local top = { lines = {}, depth = 0, queues = {}, groups = {}, tasks = {}, held = {} }
  setmetatable(top, { __index = Place })
  top.kinds, top.most_lines = choose_kinds(), 0
  declare_shared(top)
  for _ = 1, random(2, 5) do
    top.most_lines = #top.lines + random(5, 30)
    top:spawn "lull.spawn"
  end
  top.most_lines = #top.lines + 10
  top:statements()
  return table.concat(top.lines, "\n") .. "\n"
end
