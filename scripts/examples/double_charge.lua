-- A client that retries a payment. It is right in every plain run:
--
--   lull --simulate scripts/examples/double_charge.lua
--
-- But a request that times out may have been carried out all the same. This finds the late packet
-- that makes the bank charge twice, and prints the command that replays it:
--
--   lull --simulate --explore 1000 scripts/examples/double_charge.lua
--
-- The cure is to give each payment a key, which the bank remembers. With it, every seed passes:
--
--   lull --simulate --explore 1000 scripts/examples/double_charge.lua cured
local lull = require "lull"
local net = require "lull.net"
local sim = require "lull.sim"

local is_cured = ... == "cured"
local charged = 0

local function run_bank()
  local seen_keys = {}
  local listener <close> = assert(net.listen("0.0.0.0", 7000))
  listener:serve(function(stream)
    local amount, key = (stream:read_line() or ""):match "^charge (%d+) ?(.*)"
    if not amount then return end -- the client gave up before it asked
    if not seen_keys[key] then charged = charged + tonumber(amount) end
    if key ~= "" then seen_keys[key] = true end
    stream:write "charged\n"
  end)
end

local function ask_bank(request)
  local stream <close> = assert(net.connect("bank", 7000))
  assert(stream:write(request .. "\n"))
  assert(stream:read_line() == "charged")
end

local function pay(amount, key)
  local request = "charge " .. amount .. (is_cured and " " .. key or "")
  lull.retry({ attempts = 20 }, lull.timeout, 1, ask_bank, request)
end

sim.host("bank", run_bank)
pay(30, "order-1")
assert(charged == 30, ("the customer was charged %d, not 30"):format(charged))
print("the customer was charged " .. charged)
