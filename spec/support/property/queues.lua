-- lull's queues, as a program sees them. Each item keeps its own history: the moments
-- between which it was put and between which it was taken.
local lull = require "lull"

local ONCE = "each item is received once or still queued"

-- A program that feeds its own loop over a queue ends when the queue is closed at this many puts.
local MOST_PUTS = 60

local function was_put_before(left, right)
  return left.put_ended < right.put_began
end

-- Whether `left` must come out first when both are in the queue.
local GOES_FIRST = {
  fifo = was_put_before,
  lifo = function(left, right)
    return was_put_before(right, left)
  end,
  priority = function(left, right)
    if left.priority ~= right.priority then return left.priority < right.priority end
    return was_put_before(left, right)
  end,
}

return function(model, checked)
  local Queue = {}
  Queue.__index = Queue

  function Queue:offer(item, priority)
    item.priority, item.put_began = priority, model:tick()
    table.insert(self.offered, item)
    if #self.offered == MOST_PUTS then self:close() end
  end

  function Queue:receive(item, began, ended)
    if item == nil then return nil end
    model:check(not item.take_began, ONCE, "item %d was received twice", item.number)
    item.source, item.take_began, item.take_ended = self, began, ended or model:tick()
    return item
  end

  function Queue:put(item, priority)
    self:offer(item, priority)
    local _ <close> = model:watch_wait { kind = "put", subjects = self.alone, hands_over = true }
    self.real:put(item, priority)
    item.put_ended = model:tick()
  end

  function Queue:try_put(item, priority)
    self:offer(item, priority)
    if self.real:try_put(item, priority) then item.put_ended = model:tick() end
  end

  function Queue:take(take)
    local wait = { kind = "get", subjects = self.alone, hands_over = true }
    local _ <close> = model:watch_wait(wait)
    return self:receive(take(self.real), wait.began)
  end

  function Queue:get()
    model:check(self:take(self.real.get), ONCE, "get gave nil")
  end

  function Queue:items()
    local next_item = self.real:items()
    return function()
      return self:take(next_item)
    end
  end

  function Queue:try_get()
    local began = model:tick()
    self:receive(self.real:try_get(), began)
  end

  function Queue:close()
    model:tick()
    self.is_closed = true
    self.real:close()
  end

  -- For `each` and `map`: the real queue, and `fn` made to receive from it.
  function Queue:lend(fn)
    local began = model:tick()
    return self.real, function(item)
      self:receive(item, began)
      fn()
    end
  end

  function Queue:check_rest()
    local size, property = #self.real, "nobody waits in vain"
    local getters, putters = model:count_waits("get", self), model:count_waits("put", self)
    local takers = getters + model:count_waits("select", self)
    putters = putters + model:count_waits("select", self.room)
    model:check(takers == 0 or size == 0, property, "a task waits for an item that is there")
    model:check(
      putters == 0 or size == self.maxsize,
      property,
      "a task waits for room that is there"
    )
    model:check(getters + putters == 0 or not self.is_closed, property, "the queue is closed")
    model:check(size <= self.maxsize, "queues keep their order and bound", "%d items", size)
  end

  function Queue:check_order(items)
    for _, taken in ipairs(items) do
      for _, left in ipairs(items) do
        local was_there = left.put_ended < taken.take_began and left.take_began > taken.take_ended
        if was_there and GOES_FIRST[self.order](left, taken) then
          local detail = "item %d came out before item %d"
          model:check(false, "queues keep their order and bound", detail, taken.number, left.number)
        end
      end
    end
  end

  function Queue:check_end()
    for item in self.real.try_get, self.real do
      model.moment = model.moment + 1
      self:receive(item, model.moment, model.moment)
    end
    local passed = {}
    for _, item in ipairs(self.offered) do
      local went_in, came_out = item.put_ended ~= nil, item.source == self
      model:check(came_out or not went_in, ONCE, "item %d was lost", item.number)
      model:check(went_in or not came_out, ONCE, "item %d came from a failed put", item.number)
      if went_in and came_out then passed[#passed + 1] = item end
    end
    self:check_order(passed)
  end

  function checked.queue(options)
    local queue = setmetatable({ real = lull.queue(options), offered = {} }, Queue)
    queue.order, queue.maxsize = options.order, options.maxsize > 0 and options.maxsize or math.huge
    queue.alone, model.objects[queue.real] = { [queue] = true }, "a queue"
    queue.room = {} -- the subject of a select that waits to put
    table.insert(model.shared, queue)
    return queue
  end
end
