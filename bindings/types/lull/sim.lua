---@meta lull.sim

--- The hosts and links of a simulated run. See [simulation](simulation.md).
---@class lull.sim
local sim = {}

---@class lull.sim.LinkOptions
---@field latency? number|number[] Seconds one way, or `{least, most}` for the seed to draw from.
---@field loss? number From 0 to 1: the share of datagrams that are dropped, and of TCP's packets that come late.

--- Starts `fn` as a machine that `name` resolves to. Its tasks are daemons. All other code is on
--- the host `"localhost"`.
---@param name string
---@param fn function
---@return lull.sim.Host host
function sim.host(name, fn) end

--- Sets the link between two hosts, both ways. An option that is left out stays as it was.
---@param a string
---@param b string
---@param options lull.sim.LinkOptions
function sim.link(a, b, options) end

--- Cuts two hosts off from each other. TCP's bytes are held, a new connection meets silence, and
--- datagrams are dropped.
---@param a string
---@param b string
function sim.partition(a, b) end

--- Ends a partition. What was held arrives.
---@param a string
---@param b string
function sim.heal(a, b) end

--- A simulated machine.
---@class lull.sim.Host
local Host = {}

--- Ends the host's tasks, with nothing more sent. Its peers meet silence.
function Host:crash() end

--- Calls the host's function again, after a crash if it is still up. Its old peers get a reset.
function Host:restart() end

return sim
