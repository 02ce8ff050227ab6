---@meta

---@class lull
local lull = {}

---@class lull.QueueOptions
---@field maxsize? integer 0, the default, is unbounded.
---@field order? "fifo"|"lifo"|"priority" Priority gives the lowest number first, and ties in order.
---@field name? string For reports. The default is the line that made it.

---@class lull.NameOptions
---@field name? string For reports. The default is the line that made it.

--- A new queue.
---@param maxsize? integer|lull.QueueOptions Without a size, or with 0, it is unbounded.
---@return lull.Queue queue
function lull.queue(maxsize) end

--- Waits for the first argument that is ready, and returns it and then its values. The others are
--- left untouched. A queue that is closed and drained is passed over; if all arguments are such
--- queues, or a put meets a closed queue, it raises `"closed"`. See
--- [waiting for several things](cancellation.md#waiting-for-several-things).
---@param ... lull.Queue|table|lull.Task|lull.Future|lull.Event|lull.Stream|lull.Listener|lull.Process|lull.SignalWatcher|number
---@return any chosen
---@return any ...
function lull.select(...) end

--- A new event, not set.
---@param options? lull.NameOptions
---@return lull.Event event
function lull.event(options) end

--- A new lock, not held.
---@param options? lull.NameOptions
---@return lull.Lock lock
function lull.lock(options) end

--- A new semaphore.
---@param permits integer At least 1.
---@param options? lull.NameOptions
---@return lull.Semaphore semaphore
function lull.semaphore(permits, options) end

--- A new future: the bridge from callbacks.
---@param options? lull.NameOptions
---@return lull.Future future
function lull.future(options) end

--- Waiters are served in arrival order. `#queue` is the number of items, and `<close>` closes it.
---@class lull.Queue
---@operator len: integer
local Queue = {}

--- Adds an item, waiting while the queue is full. Raises `"closed"` once it is closed.
---@param item any Anything but nil.
---@param priority? number Default 0. Only a priority queue looks at it.
function Queue:put(item, priority) end

--- Takes an item, waiting while there is none. Raises `"closed"` once it is closed and drained.
---@return any item
function Queue:get() end

--- As `put`, but never waits.
---@param item any Anything but nil.
---@param priority? number
---@return boolean added False if the queue is full.
function Queue:try_put(item, priority) end

--- As `get`, but never waits or raises.
---@return any item nil if there is none.
function Queue:try_get() end

--- Says that one item has been dealt with. One call too many is misuse.
function Queue:task_done() end

--- Waits until `task_done` has been called for every item that was put.
function Queue:join() end

--- Refuses further items, also those that are waiting to be put. What is in it can still be taken.
function Queue:close() end

--- An iterator that takes items, and ends when the queue is closed and drained.
---@return fun(): any next_item
function Queue:items() end

--- A flag that tasks wait for.
---@class lull.Event
local Event = {}

--- Sets the flag, and wakes every waiter.
function Event:set() end

--- Clears the flag. Tasks that were woken stay woken.
function Event:clear() end

--- Whether the flag is set.
---@return boolean is_set
function Event:is_set() end

--- Waits until the flag is set.
function Event:wait() end

--- Gives back its lock or permit when it is closed: `local _ <close> = lock:acquire()`.
---@class lull.Guard

--- Held by one task at a time, in arrival order.
---@class lull.Lock
local Lock = {}

--- Waits for the lock. Taking it twice in one task is misuse.
---@return lull.Guard guard
function Lock:acquire() end

--- As `acquire`, but never waits.
---@return lull.Guard? guard nil if another task holds the lock.
function Lock:try_acquire() end

--- Releases the lock, which this task must hold. Its guard then does nothing.
function Lock:release() end

--- Whether a task holds the lock.
---@return boolean locked
function Lock:locked() end

--- A count of permits, given in arrival order.
---@class lull.Semaphore
local Semaphore = {}

--- Waits for a permit.
---@return lull.Guard guard
function Semaphore:acquire() end

--- As `acquire`, but never waits.
---@return lull.Guard? guard nil if there is no permit.
function Semaphore:try_acquire() end

--- Gives back a permit, in place of closing its guard. More than it began with is misuse.
function Semaphore:release() end

--- A result that comes later. A rejection that nobody awaits is printed when it is collected.
---@class lull.Future
local Future = {}

--- Settles the future with these values.
---@param ... any
---@return boolean settled False, and nothing changes, if it was settled before.
function Future:resolve(...) end

--- Settles the future with an error.
---@param err any
---@return boolean settled False, and nothing changes, if it was settled before.
function Future:reject(err) end

--- Waits until the future is settled, and returns its values or raises its error.
---@return any ...
function Future:await() end

--- Whether the future is settled.
---@return boolean done
function Future:done() end
