--- lull.retry: calls a function again after a failure, with growing pauses.
local import = ...
local check = import "check"
local core = import "native.core"
local failure = import "native.failure"
local lull = import "lull"

local OPTIONS = { attempts = "number", delay = "number", max_delay = "number", when = "function" }

local DEFAULT_ATTEMPTS = 3
local DEFAULT_DELAY = 0.1
--- The default `max_delay`, as a multiple of `delay`.
local MOST_GROWTH = 1000
--- Up to this part of each pause is left out at random, so that clients which failed together do
--- not all come back together.
local JITTER = 0.25

---@param given table?
---@return lull.RetryOptions
local function check_options(given)
  given = check.options("retry", 1, given, OPTIONS)
  local attempts, delay = given.attempts or DEFAULT_ATTEMPTS, given.delay or DEFAULT_DELAY
  if not (attempts == math.huge or math.tointeger(attempts) and attempts >= 1) then
    check.refuse("retry", 1, "option 'attempts': a positive integer expected, got %s", attempts)
  end
  local options = { attempts = attempts, delay = delay, when = given.when }
  options.max_delay = given.max_delay or delay * (MOST_GROWTH + 0.0)
  for _, key in ipairs { "delay", "max_delay" } do
    local seconds = options[key]
    if seconds < 0 or seconds ~= seconds then
      check.refuse("retry", 1, "option '%s': 0 or more seconds expected, got %s", key, seconds)
    end
  end
  return options
end

--- Whether to try again after an attempt, given what `failure.catch` returned for it. In a
--- cancelled scope the pause would raise the cancellation in place of an error, and so lose it.
---@param when function?
---@param outcome any[]
---@return any
local function should_retry(when, outcome)
  if outcome[1] then
    return outcome[2] == nil and outcome[3] ~= nil and (not when or when(outcome[3], outcome[4]))
  end
  local err = failure.error(outcome[2])
  if lull.kind(err) == "cancelled" or failure.is_cancelled() then return false end
  return not when or when(err, type(err) == "table" and rawget(err, "code") or nil)
end

---@param options lull.RetryOptions
---@param fn function
---@param ... any
---@return any ...
local function run(options, fn, ...)
  core.check_can_wait "retry"
  local delay = options.delay + 0.0
  for _ = 2, options.attempts do
    local outcome = table.pack(failure.catch(fn, ...))
    if not should_retry(options.when, outcome) then
      if not outcome[1] then failure.raise(outcome[2]) end
      return table.unpack(outcome, 2, outcome.n)
    end
    delay = math.min(delay, options.max_delay)
    lull.sleep(delay * (1 - JITTER * core.random()))
    delay = delay * 2.0
  end
  return core.call(fn, ...)
end

---@param first lull.RetryOptions|function
---@param ... any
---@return any ...
local function retry(first, ...)
  if type(first) == "table" and not core.is_callable(first) then
    local options = check_options(first)
    check.argument("retry", 2, (...), "function")
    return run(options, ...)
  end
  check.argument("retry", 1, first, "function")
  return run(check_options(nil), first --[[@as function]], ...)
end

return { retry = retry }
