-- Random exchanges over sockets and TLS, with cancellations, split arrivals and every way to close.
-- Each byte must arrive once and in order, or its loss must be told. The seed fixes what the tasks
-- do, though not the system's timing. LULL_PROPERTY_SEED=N runs one seed, and
-- LULL_LONG_TESTS=1 many.
local certificates = require "spec.support.certificates"
local core = require "spec.support.core"
local lull = require "lull"
local sockets = require "spec.support.sockets"

local ONLY_SEED = tonumber(os.getenv "LULL_PROPERTY_SEED")
local SEEDS = os.getenv "LULL_LONG_TESTS" and 3000 or math.max(core.scaled(60), 3)

-- The largest is more than the system buffers, so its write has to wait.
local SIZES = { 0, 1, 10, 100, 100, 5000, 16384, 70000, 300000, 300000, 6000000 }

-- random(n) gives 1 to n.
local function generator(seed)
  local state = seed
  return function(count)
    state = state * 6364136223846793005 + 1442695040888963407
    return (state >> 33) % count + 1
  end
end

local function pass_turns(count)
  for _ = 1, count do
    lull.sleep(0)
  end
end

-- Gives what `fn(...)` does, or "cancelled" if a cancellation after some turns has ended it.
local function maybe_cancelled(random, fn, ...)
  if random(3) > 1 then return fn(...) end
  local task = lull.spawn(fn, ...)
  pass_turns(random(4))
  task:cancel()
  local ended, result, message, code = lull.try(task.await, task)
  if ended then return result, message, code end
  assert.equal("cancelled", lull.kind(result), tostring(result))
  return "cancelled"
end

-- Passes bytes on in pieces of random sizes, which cut TLS records anywhere, and then their end.
local function relay(random, from, to)
  while true do
    local data, _, code = from:read(random(4) == 1 and random(40) or random(65536))
    if code == "EOF" then return to:shutdown() end
    if not data then return to:abort() end
    if not to:write(data) then return end
    pass_turns(random(2) - 1)
  end
end

local connections = {}
for name, connect in pairs(sockets.transports) do
  connections[name] = connect
end

connections["TLS in pieces"] = function(made, random, group)
  local near, left = sockets.pair()
  local right, far = sockets.pair()
  group:spawn({ daemon = true }, function()
    local _ <close> = lull.defer(function()
      left:abort()
      right:abort()
    end)
    lull.gather(function()
      relay(random, left, right)
    end, function()
      relay(random, right, left)
    end)
  end)
  local identity = { server = true, cert = made.server.cert, key = made.server.key }
  local accepting = group:spawn(far.start_tls, far, identity)
  return assert(near:start_tls { ca = made.ca }), assert(accepting:await())
end

-- Writes messages of the form "<id:size>" and that many of the id's letter.
local function write_messages(random, stream, messages)
  for _ = 1, random(4) do
    local id, size = #messages + 1, SIZES[random(#SIZES)]
    local head, body = ("<%d:%d>"):format(id, size), string.char(96 + id):rep(size)
    local message = { text = head .. body, writer = random }
    messages[id] = message
    message.result = maybe_cancelled(random, stream.write, stream, head, body) or "failed"
    pass_turns(random(3) - 1)
  end
end

local reads = {
  function(stream, random)
    return stream:read(random(100000))
  end,
  function(stream, random)
    return stream:read_exactly(random(100000))
  end,
  function(stream)
    lull.select(stream, 0.001)
    return stream:read()
  end,
}

-- Reads until the input ends or fails, and returns the code.
local function read_to_end(random, stream, received)
  local function read_once()
    local data, _, code = reads[random(#reads)](stream, random)
    received[#received + 1] = data
    return code
  end
  local code
  repeat
    code = maybe_cancelled(random, read_once)
  until code and code ~= "cancelled"
  repeat
    local rest = stream:read() -- what an exact read has left
    received[#received + 1] = rest
  until not rest
  return code
end

-- Each returns true if it promises that all that was written arrives.
local endings = {
  function(stream)
    return assert(stream:close())
  end,
  function(stream)
    stream:shutdown()
    return assert(stream:close())
  end,
  function(stream, random)
    return maybe_cancelled(random, stream.close, stream) == true
  end,
  function(stream)
    stream:abort()
  end,
}

-- Marks the messages that `text` holds whole. Returns whether it ends in the middle of one.
local function match_messages(text, messages)
  local position, latest = 1, {}
  while position <= #text do
    local id = tonumber(text:match("^<(%d+):", position))
    if not id then return assert.matches("^<%d*$", text:sub(position, position + 20)) end
    local message = messages[id]
    local found = text:sub(position, position + #message.text - 1)
    assert(found == message.text:sub(1, #found), "a message is garbled")
    assert(id > (latest[message.writer] or 0), "a message came twice or out of order")
    if #found < #message.text then return true end
    message.has_arrived, latest[message.writer], position = true, id, position + #found
  end
  return false
end

local function exchange(group, name, made, seed)
  local random = generator(seed)
  local function fork()
    return generator(random(1 << 30))
  end
  local near, far = connections[name](made, fork(), group)
  local messages, received, writers, readers = {}, {}, {}, {}
  for index = 1, random(3) do
    writers[index] = group:spawn(write_messages, fork(), near, messages)
  end
  for index = 1, random(3) do
    readers[index] = group:spawn(read_to_end, fork(), far, received)
  end
  local noise_turns = random(2) == 1 and random(30)
  if noise_turns then -- input that is never read
    group:spawn(function()
      pass_turns(noise_turns)
      far:write "noise"
    end)
  end
  if random(2) == 1 then lull.gather(writers) end
  pass_turns(random(6))
  local is_promised = endings[random(#endings)](near, fork())
  near:abort()
  lull.gather(writers)
  local codes = lull.gather(readers)
  far:abort()

  local is_cut = match_messages(table.concat(received), messages)
  local has_lost = is_cut
  for _, message in ipairs(messages) do
    has_lost = has_lost or message.result == true and not message.has_arrived
    assert(
      not (message.result == "failed" and message.has_arrived and is_promised),
      "false failure"
    )
  end
  assert(not (has_lost and is_promised), "close succeeded, and bytes were lost")
  local has_resets = name ~= "a Unix socket"
  for _, code in ipairs(codes) do
    assert(not (has_lost and has_resets and code == "EOF"), "a reader took a part for the whole")
  end
end

describe("each byte arrives once, or is told to be lost,", function()
  local made

  setup(function()
    made = certificates.make()
  end)

  teardown(function()
    made:close()
  end)

  for name in pairs(connections) do
    it("over " .. name, function()
      for seed = ONLY_SEED or 1, ONLY_SEED or SEEDS do
        local held, problem = pcall(lull.timeout, 120, lull.group, exchange, name, made, seed)
        assert(held, ("seed %d: %s"):format(seed, tostring(problem)))
      end
    end)
  end
end)
