--- lull.every and lull.rate_limit. Times here are nanoseconds, as on the loop's clock, so that
--- rounding cannot add up or make a virtual clock inexact.
local import = ...
local check = import "check"
local core = import "native.core"
local lull = import "lull"

local SECOND = 1e9

--- A timer always fires a little late. A rate limit makes up for this much of that, or it could
--- never reach a high rate. It does not make up for a stall, which would end in a burst.
local TIMER_LATENESS = 0.001 * SECOND

local pacing = {}

---@param time number
---@return number
local function round(time)
  return time < math.huge and (time + 0.5) // 1 or time
end

---@return number
local function now()
  return round(lull.now() * SECOND)
end

---@param time number
local function sleep_until(time)
  lull.sleep((round(time) - now()) / SECOND)
end

---@param name string
---@param value any
local function check_positive(name, value)
  check.argument(name, 1, value, "number")
  if value > 0 then return end
  check.refuse(name, 1, "a number above 0 expected, got %s", value)
end

---@param seconds number
---@return fun(): integer
function pacing.every(seconds)
  check_positive("every", seconds)
  local period, ticked = math.max(seconds * SECOND, 1), 0
  local start = lull.current() and now()
  local latest = start or math.huge
  return function()
    core.check_can_wait "every"
    -- Each run of the loop starts its clock at zero.
    if now() < latest then
      start, latest, ticked = now(), now(), 0
    end
    local due = math.max(ticked + 1, math.ceil((now() - start - 0.5) / period))
    sleep_until(start + due * period)
    latest = now()
    ticked = math.max(due, math.floor((latest - start + 0.5) / period))
    return ticked
  end
end

--- The bucket is kept as one time, from which its count of tokens follows.
---@class lull.private.RateLimit
---@field interval number in which one token comes
---@field reserve number in which all but one of a full bucket's tokens come
---@field full_at number when the bucket will be full
---@field taken_at number when the latest token was taken
---@field was_late boolean whether that was before its task could go on
---@field turn lull.Semaphore held by the first waiter, while it waits for its token

local RateLimit = { __name = "lull.RateLimit", __index = {} }

---@param name string
---@param self any
local function check_self(name, self)
  if getmetatable(self) ~= RateLimit then check.refuse_self(name, self, "lull.RateLimit") end
end

--- When the bucket has a token. It is full again in a new run of the loop, whose clock starts anew.
---@param limit lull.private.RateLimit
---@return number
local function token_time(limit)
  if now() < limit.taken_at then
    limit.full_at, limit.taken_at = 0, 0
  end
  return round(limit.full_at - limit.reserve)
end

---@param limit lull.private.RateLimit
---@param time number
local function take_token(limit, time)
  if time > round(limit.full_at) then limit.full_at = time end
  limit.full_at, limit.taken_at = limit.full_at + limit.interval, time
  limit.was_late = time < now()
end

function RateLimit.__index:acquire()
  check_self("acquire", self)
  local asked_at = now()
  if self.was_late and asked_at - self.taken_at < TIMER_LATENESS then
    asked_at = math.min(asked_at, self.taken_at)
  end
  local _ <close> = self.turn:acquire()
  local due = math.max(asked_at, token_time(self))
  if due > now() then sleep_until(due) end
  take_token(self, math.max(due, now() - TIMER_LATENESS))
end

---@return boolean
function RateLimit.__index:try_acquire()
  check_self("try_acquire", self)
  local turn <close> = self.turn:try_acquire()
  if not turn or token_time(self) > now() then return false end
  take_token(self, now())
  return true
end

---@param per_second number
---@param burst integer?
---@return lull.RateLimit
function pacing.rate_limit(per_second, burst)
  check_positive("rate_limit", per_second)
  if burst == nil then burst = 1 end
  check.argument("rate_limit", 2, burst, "integer")
  if burst < 1 then check.refuse("rate_limit", 2, "a positive integer expected, got %d", burst) end
  local interval = math.min(SECOND / per_second, math.maxinteger)
  local limit =
    { interval = interval, reserve = (burst - 1.0) * interval, full_at = 0, taken_at = 0 }
  limit.turn = lull.semaphore(1)
  return setmetatable(limit, RateLimit)
end

return pacing
