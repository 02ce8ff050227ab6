-- Callers that find no connection each open one. The cure is to keep the task that opens it.
local lull = require "lull"
local is_cured = ... == "cured"

local opened, connection, opening = 0, nil, nil

local function open()
  opened = opened + 1
  lull.sleep(0)
  return {}
end

local function use(preparation)
  for _ = 1, preparation do
    lull.sleep(0)
  end
  if is_cured then
    opening = opening or lull.spawn(open)
    connection = opening:await()
  else
    connection = connection or open()
  end
end

lull.each({ 0, 4, 6, 9, 15 }, use)
assert(opened == 1, "the connection was opened twice")
