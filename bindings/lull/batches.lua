--- lull.batches: gathers the items of a source into lists.
local import = ...
local check = import "check"
local core = import "native.core"
local failure = import "native.failure"
local lull = import "lull"

local READER = { name = "reader of batches", daemon = true }

--- Where the items come from.
---@class lull.private.Feed
---@field read fun(): boolean, any waits for an item, and gives false at the end
---@field poll (fun(): any)? gives an item that is at hand, or nil
---@field close fun()?
---@field read_at number? when the latest item came, if that was before `read` gave it

---@param list table
---@return lull.private.Feed
local function feed_from_list(list)
  local index = 0
  local function read()
    index = index + 1
    return index <= (list.n or #list), list[index]
  end
  return { read = read }
end

---@param next_item any
---@return lull.private.Feed
local function feed_from_iterator(next_item)
  local feed = {}
  function feed.read()
    local item = next_item()
    return item ~= nil, item
  end
  function feed.close()
    local _ <close> = getmetatable(next_item) == "lull.Generator" and next_item
  end
  return feed
end

---@param queue lull.Queue
---@return lull.private.Feed
local function feed_from_queue(queue)
  local feed = feed_from_iterator(queue:items())
  function feed.poll()
    return queue.try_get and queue:try_get()
  end
  return feed
end

--- A failure of the source that waits to be raised. It is reported if the program drops it.
local Held = {}

function Held:__gc()
  if not self.problem then return end
  failure.report(self.problem, "the source of lull.batches raised it, and was not read again")
end

---@param problem any
---@return table
local function hold(problem)
  return setmetatable({ problem = problem }, Held)
end

---@param owner table whose field `failure` is nil, or from `hold`
local function raise_failure(owner)
  local held = owner.failure
  if not held then return end
  local problem = held.problem
  owner.failure, held.problem = nil, nil
  failure.raise(problem)
end

--- A deadline must not cancel a call of an iterator: that would end a generator, and could lose an
--- item. So each call is made by a task of its own, and the deadline only ends the wait for that.
---@param inner lull.private.Feed
---@return lull.private.Feed
local function feed_through_task(inner)
  local feed, reader = {}, nil

  local function read_one()
    local ended_well, found, item = failure.catch(inner.read)
    if ended_well then return found, item, lull.now() end
    feed.failure = hold(found)
    return false
  end

  function feed.read()
    reader = reader or lull.spawn(READER, read_one)
    local found, item, time = reader:await()
    reader, feed.read_at = nil, time
    raise_failure(feed)
    return found, item
  end

  function feed.close()
    if reader then
      reader:cancel()
      lull.shield(lull.try, reader.await, reader)
    end
    inner.close()
    raise_failure(feed)
  end

  return feed
end

---@param source any
---@param has_deadline boolean
---@return lull.private.Feed
local function open_feed(source, has_deadline)
  if core.is_callable(source) then
    if source == next or source == ipairs {} then
      check.refuse("batches", 1, "pass the list itself, without pairs or ipairs")
    end
    local feed = feed_from_iterator(source)
    return has_deadline and feed_through_task(feed) or feed
  end
  local kind = getmetatable(source)
  if kind ~= "lull.Queue" and type(source) ~= "table" then
    local found = check.type_name(source)
    check.refuse("batches", 1, "list, function, generator or Queue expected, got %s", found)
  end
  if kind and core.is_callable(source.items) then return feed_from_queue(source) end
  check.list("batches", 1, source)
  return feed_from_list(source)
end

--- The batch that is being gathered is kept here, so that a cancelled call loses none of it.
---@class lull.private.Batches
---@field feed lull.private.Feed
---@field size integer
---@field seconds number?
---@field turn lull.Semaphore held by the task that is gathering
---@field batch any[]
---@field count integer of its items
---@field deadline number? at which it is given, full or not
---@field has_ended boolean
---@field failure table? of the source, to be raised after the items that came before it

local Batches = { __name = "lull.Batches" }

--- The state that a generic `for` passes to the iterator, when nothing else can have the iterator.
local OWNED_BY_LOOP = {}

--- Gives whether an item came in time and, if so, what `feed.read` gave.
---@param self lull.private.Batches
---@return boolean in_time
---@return boolean? found
---@return any item
local function read_in_time(self)
  if not self.deadline then return true, self.feed.read() end
  local item = self.feed.poll and self.feed.poll()
  if item ~= nil then return true, true, item end
  return lull.within(self.deadline - lull.now(), self.feed.read)
end

---@param self lull.private.Batches
local function gather(self)
  while self.count < self.size and not self.has_ended do
    local in_time, found, item = read_in_time(self)
    if not in_time then return end
    if found then
      self.count = self.count + 1
      self.batch[self.count] = item
      self.deadline = self.deadline
        or self.seconds and (self.feed.read_at or lull.now()) + self.seconds
    end
    self.has_ended = self.has_ended or not found
  end
end

--- Gathers until the batch is due. A failure of the source makes it due, and ends the source.
---@param self lull.private.Batches
local function gather_or_fail(self)
  local ended_well, problem = failure.catch(gather, self)
  if ended_well then return end
  self.failure, self.has_ended = hold(problem), true
end

--- A loop that is cancelled cannot call again, so it is handed the items that were taken for it.
--- Its next wait raises the cancellation.
---@param state any
---@return any[]?
function Batches:__call(state)
  core.check_can_wait "batches"
  if self.count == 0 then raise_failure(self) end
  local _ <close> = self.turn:acquire()
  if state == OWNED_BY_LOOP then
    local finished, cancellation = pcall(gather_or_fail, self)
    if not finished and self.count == 0 then error(cancellation, 0) end
  else
    gather_or_fail(self)
  end
  if self.count == 0 then return raise_failure(self) or nil end
  local batch = self.batch
  self.batch, self.count, self.deadline = {}, 0, nil
  return batch
end

function Batches:__close()
  self.has_ended = true
  if self.feed.close then self.feed.close() end
  raise_failure(self)
end

---@param source lull.Source
---@param size integer
---@param seconds number?
---@return lull.Batches batches
---@return any ... What makes a generic `for` close it.
local function batches(source, size, seconds)
  local feed = open_feed(source, seconds ~= nil and seconds ~= math.huge)
  check.argument("batches", 2, size, "integer")
  if size < 1 then check.refuse("batches", 2, "a positive integer expected, got %d", size) end
  if seconds ~= nil then check.argument("batches", 3, seconds, "number") end
  if seconds and (seconds < 0 or seconds ~= seconds) then
    check.refuse("batches", 3, "0 or more seconds expected, got %s", seconds)
  end
  local self = { feed = feed, size = size, seconds = seconds, batch = {}, count = 0 }
  self.turn, self.has_ended = lull.semaphore(1), false
  return setmetatable(self, Batches), OWNED_BY_LOOP, nil, self
end

return { batches = batches }
