--- lull.sim: the hosts and links of a simulated run.
local import = ...
local check = import "check"
local core = import "native.core"
local lull = import "lull"
local native = import "native.sim"

local sim = {}

local LINK_OPTIONS = { latency = "number or table", loss = "number" }
local LONGEST_NAME = 253

--- Raises outside a simulation, and else gives the number of the run.
---@param name string
---@return integer
local function check_simulated(name)
  local message = "'%s' needs a simulated run: use --simulate, or lull.run({ simulate = true }, fn)"
  return native.serial() or core.misuse(message:format(name))
end

---@param name string
---@param position integer
---@param host any
local function check_name(name, position, host)
  check.argument(name, position, host, "string")
  if #host == 0 or #host > LONGEST_NAME or host:find "[%c ]" or host:find "%.$" then
    check.refuse(name, position, "host name expected, got %q", host:sub(1, LONGEST_NAME))
  end
end

-- Hosts

---@class lull.private.HostState
---@field name string
---@field fn function
---@field serial integer Of its run.
---@field task lull.Task? Nil while it is down.

---@type table<lull.sim.Host, lull.private.HostState>
local states = setmetatable({}, { __mode = "k" })

local methods = {}
local Host = {
  __name = "lull.sim.Host",
  __index = methods,
  __tostring = function(host)
    return "lull.sim.Host: " .. states[host].name
  end,
}

---@param state lull.private.HostState
local function main(state)
  native.name_task(state.name)
  return core.call(state.fn)
end

--- In a run of its own, so that what `fn` spawns stays below the host's task.
---@param state lull.private.HostState
local function start(state)
  local options = { name = "host " .. state.name, daemon = true }
  state.task = native.start(state.name, options, lull.run, main, state)
end

--- Waits for the tasks to end, which takes no time. How they end is lost with the host.
---@param state lull.private.HostState
local function crash(state)
  local task = state.task
  if not task then return end
  state.task = nil
  native.crash(state.name, task)
  lull.try(task.await, task)
end

---@param name string
---@param host any
---@return lull.private.HostState
local function check_host(name, host)
  local state = states[host]
  if not state then check.refuse_self(name, host, "lull.sim.Host") end
  if state.serial ~= native.serial() then
    core.misuse(("cannot %s the host '%s': its run has ended"):format(name, state.name))
  end
  core.check_can_wait(name)
  return state
end

function methods:crash()
  crash(check_host("crash", self))
end

function methods:restart()
  local state = check_host("restart", self)
  -- A host that restarts itself is cancelled as it waits for its tasks.
  local _ <close> = lull.defer(function()
    if not state.task then start(state) end
  end)
  crash(state)
end

function sim.host(name, fn)
  check_name("host", 1, name)
  check.argument("host", 2, fn, "function")
  local state = { name = name, fn = fn, serial = check_simulated "host" }
  if native.find_host(name) then check.refuse("host", 1, "there is a host '%s' already", name) end
  local host = setmetatable({}, Host)
  states[host] = state
  start(state)
  return host
end

-- Links

---@param value any
---@return boolean
local function is_duration(value)
  return type(value) == "number" and value >= 0 and value < math.huge
end

---@param latency any
---@return number? least, number? most
local function check_latency(latency)
  if latency == nil then return nil, nil end
  local least, most = latency, latency ---@type any, any
  if type(latency) == "table" then
    least, most = latency[1], #latency == 2 and latency[2]
  end
  if not (is_duration(least) and is_duration(most) and least <= most) then
    check.refuse("link", 3, "option 'latency' must be seconds, or {least, most}")
  end
  return least, most
end

function sim.link(a, b, options)
  check_name("link", 1, a)
  check_name("link", 2, b)
  check.argument("link", 3, options, "table")
  local loss = check.options("link", 3, options, LINK_OPTIONS).loss
  if loss and not (loss >= 0 and loss <= 1) then
    check.refuse("link", 3, "option 'loss' must be from 0 to 1")
  end
  local least, most = check_latency(options.latency)
  check_simulated "link"
  native.link(a, b, least, most, loss)
end

---@param name string
---@param a any
---@param b any
local function check_pair(name, a, b)
  check_name(name, 1, a)
  check_name(name, 2, b)
  check_simulated(name)
  for position, host in ipairs { a, b } do
    if not native.find_host(host) then
      check.refuse(name, position, "there is no host '%s'", host)
    end
  end
  if native.find_host(a) == native.find_host(b) then
    check.refuse(name, 2, "two different hosts expected")
  end
end

function sim.partition(a, b)
  check_pair("partition", a, b)
  native.partition(a, b, true)
end

function sim.heal(a, b)
  check_pair("heal", a, b)
  native.partition(a, b, false)
end

return sim
