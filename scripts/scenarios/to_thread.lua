-- A call that blocks, and that you cannot rewrite, goes to a thread. Its task waits for the result,
-- and the loop is free meanwhile: the heartbeat misses no tick.
local lull = require "lull"

local function parse(text)
  lull.blocking_sleep(3) -- stands for a slow library
  return { title = text:match "<title>(.-)</title>" }
end

lull.spawn({ name = "heartbeat", daemon = true }, function()
  for tick in lull.every(0.9) do
    print("tick " .. tick)
  end
end)

-- `parse` and its argument are copied to the thread, and the table is copied back.
local page = lull.to_thread(parse, "<title>lull</title>")
assert(page.title == "lull")
print(("parsed at t=%.0f"):format(lull.now()))
