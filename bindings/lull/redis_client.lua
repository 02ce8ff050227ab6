--- The background task of a Redis queue. It sends all the calls that wait as one request, renews
--- the lease, and reconnects. It runs only while there is work, so an idle queue has no task.
local import = ...
local ledgers = import "redis_ledger"
local lull = import "lull"
local native = import "native.redis"
local sessions = import "redis_session"

--- Seconds between tries to connect. The longest is well within the script's RESTART_GRACE.
local FIRST_PAUSE, LONGEST_PAUSE = 0.02, 0.5
--- Seconds for which `open` keeps trying a server that is not there.
local OPEN_LIMIT = 3
local NOT_THERE = { ECONNREFUSED = true, ECONNRESET = true, EPIPE = true }
--- Seconds that Redis has to take the last acknowledgements, when the client or the run ends.
local LAST_LIMIT = 2
--- Seconds between looks at whether the tasks that hold entries have ended, when the run ends.
local LAST_PAUSE = 0.01

---@class lull.private.RedisClient
---@field ledger lull.private.RedisLedger
---@field session lull.private.RedisSession
---@field wakeup lull.Event
---@field ended lull.Event
---@field period number seconds between renewals
---@field tidy_at number
---@field has_taken boolean? The first take looks for lapsed leases, so old items come first.
---@field task lull.Task?
---@field is_ready boolean? connected, and between two exchanges
---@field outage {since: number, pause: number, told: table<string, boolean>}?
---@field is_disconnected boolean?
local Client = {}
Client.__index = Client

--- Connects, and brings Redis and the ledger into agreement.
---@param self lull.private.RedisClient
---@return true? connected, string? message, string? code
local function connect(self)
  self.session:drop()
  local connected, message, code = self.session:connect()
  if not connected then return nil, message, code end
  local request = self.ledger:first_request()
  local reply, result
  reply, result, code = self.session:exchange(request, {})
  if not reply then return nil, result, code end
  self.is_ready = true
  if self.ledger:apply(request, reply, result) then self.wakeup:set() end
  return true
end

---@param self lull.private.RedisClient
---@return true? exchanged, string? message, string? code
local function exchange(self)
  local ledger, session = self.ledger, self.session
  local is_due = lull.now() >= self.tidy_at
  if is_due or ledger.is_closed then ledger:abandon() end
  self.wakeup:clear()
  local request, texts = ledger:next_request(session.number + 1)
  request.tidy, request.deadline = is_due, session:deadline()
  if is_due then self.tidy_at = lull.now() + self.period end
  if request.want and not self.has_taken then
    request.tidy, self.has_taken = true, true
  end
  self.is_ready = false
  local reply, result, code = session:exchange(request, texts)
  if not reply then return nil, result, code end
  self.is_ready = true
  if ledger:apply(request, reply, result) then self.wakeup:set() end
  if self.is_disconnected then ledger:dismiss() end
  if self.wakeup:is_set() or not (reply.cursors and ledger:has_callers()) then return true end
  return session:watch(reply.cursors)
end

--- Each cause is reported once in an outage.
---@param self lull.private.RedisClient
---@param message string
---@param code string
local function note_failure(self, message, code)
  self.session:drop()
  self.is_ready = false
  self.outage = self.outage or { since = lull.now(), pause = 0, told = {} }
  local cause = NOT_THERE[code] and "not there" or code
  if not self.outage.told[cause] then self.ledger:warn("reconnecting after: %s", message) end
  self.outage.told[cause] = true
  self.ledger:release_flushers()
end

--- Makes one exchange, after connecting if need be. Returns whether that worked.
---@param self lull.private.RedisClient
---@return boolean
local function step(self)
  local _, message, code
  if not self.is_ready then
    _, message, code = connect(self)
    if self.is_disconnected then self.ledger:dismiss() end
  end
  if not message then
    _, message, code = exchange(self)
  end
  if message then
    note_failure(self, message, code or "")
  elseif self.outage then
    self.ledger:warn("connected again after %.1f s", lull.now() - self.outage.since)
    self.outage = nil
  end
  return not message
end

---@param self lull.private.RedisClient
local function back_off(self)
  local outage = assert(self.outage)
  lull.sleep(outage.pause)
  outage.pause = math.min(math.max(2 * outage.pause, FIRST_PAUSE), LONGEST_PAUSE)
  self.ledger:abandon()
end

---@param ledger lull.private.RedisLedger
---@return boolean
local function is_in_use(ledger)
  return ledger.holding > 0 or ledger:has_callers()
end

--- The turn before each step lets the tasks that were just served make their next calls, which then
--- go together.
---@param self lull.private.RedisClient
local function serve(self)
  local ledger = self.ledger
  while not self.is_disconnected and (is_in_use(ledger) or ledger:has_news()) do
    if not step(self) then
      back_off(self)
    elseif is_in_use(ledger) then
      self.session:wait(self.wakeup, self.tidy_at - lull.now())
    end
    lull.sleep(0)
  end
end

--- Once the run is ending, shielded tasks are still served. When none is left, Redis gets one
--- chance to take the last acknowledgements.
---@param self lull.private.RedisClient
local function wind_down(self)
  local ledger, step_at = self.ledger, 0
  ledger:abandon()
  while not self.is_disconnected and is_in_use(ledger) do
    if lull.now() >= step_at or not self.outage and self.wakeup:is_set() then
      lull.within(LAST_LIMIT, step, self)
      step_at = lull.now() + math.min(self.period, LONGEST_PAUSE / 5)
    end
    lull.sleep(self.is_ready and self.wakeup:is_set() and 0 or LAST_PAUSE)
    ledger:abandon()
  end
  local deadline = lull.now() + LAST_LIMIT
  for _ = 1, 2 do
    if ledger:has_news() then lull.within(deadline - lull.now(), step, self) end
  end
end

---@param self lull.private.RedisClient
local function run(self)
  local ledger = self.ledger
  -- The loop's clock starts anew in each run.
  self.tidy_at = math.min(self.tidy_at, lull.now() + self.period)
  local served, problem = pcall(serve, self)
  if not served or self.is_disconnected then
    self.session:stop_watching()
    repeat
      lull.shield(wind_down, self)
    until self.is_disconnected or not is_in_use(ledger)
    ledger:give_up()
    if self.is_disconnected or not self.is_ready then self.session:drop() end
    self.outage, self.tidy_at = nil, 0
  end
  self.task = nil
  if self.is_disconnected then self.ended:set() end
  if not served then error(problem, 0) end
end

--- Has the background task look at the ledger.
function Client:wake()
  self.wakeup:set()
  if self.task and not self.task:done() then return end
  self.task = native.spawn_background({ name = self.ledger.label, daemon = true }, run, self)
end

--- Ends the calls that wait, and gives back the entries that are held. The background task does the
--- rest in bounded time, and then sets `ended`.
function Client:disconnect()
  if self.is_disconnected then return end
  self.is_disconnected = true
  self.ledger:dismiss()
  self.ledger:abandon(true)
  if lull.current() then
    self:wake()
    self.task:cancel()
  else
    self.session:drop()
    self.ended:set()
  end
end

local Guard = {
  __close = function(guard)
    if not guard.client.is_ready then guard.client.session:drop() end
  end,
}

--- A server that is starting gets a moment to listen, and as long as it needs to load its data.
---@param place lull.private.RedisPlace
---@param name string
---@param options {maxsize: integer, lease: number, attempts: integer}
---@return lull.private.RedisClient? client, string? message, string? code
local function open(place, name, options)
  local label = string.format("Redis queue '%s' at %s", name, place.shown)
  local self = setmetatable({ wakeup = lull.event(), ended = lull.event(), tidy_at = 0 }, Client)
  self.ledger, self.session = ledgers.new(name, label, options), sessions.new(place, name)
  self.period = math.min(options.lease / 3, 1)
  local _ <close> = setmetatable({ client = self }, Guard)
  local deadline, pause, has_told = lull.now() + OPEN_LIMIT, FIRST_PAUSE, false
  while true do
    local connected, message, code = connect(self)
    if connected then return self end
    local is_loading = code == "EAGAIN"
    if not is_loading and not (NOT_THERE[code] and lull.now() < deadline) then
      return nil, message, code
    end
    if is_loading and not has_told then self.ledger:warn("waiting: %s", message) end
    has_told = has_told or is_loading
    lull.sleep(
      math.max(FIRST_PAUSE, is_loading and pause or math.min(pause, deadline - lull.now()))
    )
    pause = math.min(2 * pause, LONGEST_PAUSE)
  end
end

return { open = open }
