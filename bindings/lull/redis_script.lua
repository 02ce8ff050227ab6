--- The script that Redis runs for each exchange with a client of a queue. It is in Redis's own Lua
--- 5.1, and runs atomically. docs/redis.md describes the keys, which every version must keep.
---
--- ARGV[1] is a request in JSON, and the rest are items to put. The result is a reply in JSON, and
--- then the id and the text of each entry that was taken.

---@class lull.private.RedisRequest
---@field client string the name of its consumer
---@field number integer counts the client's requests
---@field lease integer milliseconds
---@field attempts integer
---@field maxsize integer
---@field held string[]? in the first request of a connection: the entries that the client holds
---@field holding integer? how many those are
---@field deadline integer? after this time on the server's clock, nothing is put or closed
---@field close boolean?
---@field done string[]? entries that are finished
---@field invalid string[]? entries that are not JSON
---@field abandoned string[]? entries whose task has ended
---@field unused string[]? entries that no task saw
---@field tidy boolean? whether to look for lapsed leases
---@field want integer? how many entries to take
---@field allows_suspect boolean?
---@field joining boolean?

---@class lull.private.RedisReply
---@field time integer milliseconds on the server's clock
---@field put_number integer? the latest request in which puts were accepted
---@field put_count integer? how many of them
---@field is_full boolean?
---@field refusal string? why Redis takes no more entries
---@field is_closed boolean
---@field is_dry boolean? there was less to take than was wanted
---@field has_suspect boolean?
---@field has_lapsed boolean? the client's lease had run out
---@field unfinished integer
---@field emptied integer how often `unfinished` has fallen to 0
---@field failed {id: string, reason: string}[]
---@field cursors string[]? the last ids of the stream and the signals, if a caller has to wait

return [==[
local stream, state, leases, signals, failed, receipt = unpack(KEYS)
local request = cjson.decode(ARGV[1])
local client, call = request.client, redis.call
local GROUP, RETURNED = "lull", "returned"
local PAGE, RECEIPT_SECONDS, RESTART_GRACE = 1000, 86400, 2000
local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local reply, result = { time = now, failed = {} }, { "" }
local is_news, has_removed = false, false

local function as_map(list)
  local map = {}
  for index = 1, #list, 2 do map[list[index]] = list[index + 1] end
  return map
end

local function in_pages(ids, fn)
  for first = 1, #ids, PAGE do fn(unpack(ids, first, math.min(first + PAGE - 1, #ids))) end
end

-- An entry with no item gives the empty text, which is not JSON.
local function item_of(fields)
  return #fields == 2 and fields[2] or as_map(fields).item or ""
end

local function remove(...)
  call("XACK", stream, GROUP, ...)
  has_removed = call("XDEL", stream, ...) > 0 or has_removed
end

local function fail(id, reason)
  local entry = call("XRANGE", stream, id, id)[1]
  if entry then
    local item = item_of(entry[2])
    if item == "" then item = cjson.encode(as_map(entry[2])) end
    call("XADD", failed, "*", "item", item, "reason", reason, "id", id)
    table.insert(reply.failed, { id = id, reason = reason })
  end
  remove(id)
end

-- Each row of XPENDING is {id, consumer, idle time, deliveries}.
local function give_back(row, refund)
  call("XCLAIM", stream, GROUP, RETURNED, 0, row[1], "RETRYCOUNT", row[4] - refund, "JUSTID")
  is_news = true
end

local function give_back_own(ids, refund)
  for _, id in ipairs(ids or {}) do
    local row = call("XPENDING", stream, GROUP, id, id, 1, client)[1]
    if row then give_back(row, refund) end
  end
end

local function pending_of(consumer, idle)
  return call("XPENDING", stream, GROUP, "IDLE", idle, "-", "+", 2 ^ 31, consumer)
end

-- A Redis that is out of memory lets a script go on writing once it has begun. That must not let in
-- more items, but has to let the workers drain the queue.
local function begin_writing()
  call("XACK", stream, GROUP, "0-0")
end

-- Deleting the stream deletes the queue, so a new stream starts with a new state.
local function create()
  if call("EXISTS", stream) == 0 then call("DEL", state, leases) end
  call("XLEN", failed) -- refuses a key of another type now, and not when an entry fails
  begin_writing()
  redis.pcall("XGROUP", "CREATE", stream, GROUP, "0", "MKSTREAM") -- it may be there already
end

-- No lease could be renewed while the server was down, so each holder gets time to come back.
local function extend_after_restart()
  local info = redis.pcall("INFO", "server")
  local run = type(info) == "string" and info:match("run_id:(%w+)")
  if not run or call("HGET", state, "run") == run then return end
  call("HSET", state, "run", run)
  for _, holder in ipairs(call("ZRANGE", leases, 0, -1)) do
    call("ZADD", leases, "GT", now + RESTART_GRACE, holder)
  end
end

-- Entries that were taken for a reply which never arrived.
local function give_back_unknown()
  local is_held = {}
  for _, id in ipairs(request.held) do is_held[id] = true end
  for _, row in ipairs(pending_of(client, 0)) do
    if not is_held[row[1]] then give_back(row, 1) end
  end
end

local function put_items()
  local room = request.maxsize > 0 and request.maxsize - call("XLEN", stream) or #ARGV
  for index = 2, #ARGV do
    reply.is_full = index - 1 > room
    if reply.is_full then return end
    local id = redis.pcall("XADD", stream, "*", "item", ARGV[index])
    reply.refusal = type(id) == "table" and id.err or nil
    if reply.refusal then return end
    reply.put_number, reply.put_count = request.number, index - 1
  end
end

-- What consumers that are not lull's have acknowledged, but not deleted.
local function trim(oldest_pending)
  local last
  for _, group in ipairs(call("XINFO", "GROUPS", stream)) do
    group = as_map(group)
    if group.name == GROUP then last = group["last-delivered-id"] end
  end
  has_removed = call("XTRIM", stream, "MINID", oldest_pending or last) > 0 or has_removed
  if not oldest_pending then remove(last) end
end

-- A consumer that is not lull's has no lease, so each of its entries counts by its idle time.
local function tidy()
  local summary = call("XPENDING", stream, GROUP)
  trim(summary[2])
  if not request.want then return end
  for _, holder in ipairs(summary[4] or {}) do
    if holder[1] ~= RETURNED and not call("ZSCORE", leases, holder[1]) then
      for _, row in ipairs(pending_of(holder[1], request.lease)) do give_back(row, 0) end
    end
  end
  for _, holder in ipairs(call("ZRANGEBYSCORE", leases, "-inf", now)) do
    for _, row in ipairs(pending_of(holder, 0)) do give_back(row, 0) end
    call("XGROUP", "DELCONSUMER", stream, GROUP, holder)
    call("ZREM", leases, holder)
  end
end

local function deliver(entry)
  local size = #result
  result[size + 1], result[size + 2] = entry[1], item_of(entry[2])
  request.want = request.want - 1
end

local function claim(row)
  local entry = call("XCLAIM", stream, GROUP, client, 0, row[1], "RETRYCOUNT", row[4] + 1)[1]
  if entry then deliver(entry) else remove(row[1]) end
  return entry and true
end

-- A suspect is an entry that has come back so often that it may be what kills its workers. It is
-- delivered alone, and a client holds one at a time, so the entries that died with it get clear.
-- Returns whether new entries may follow. If not, the client asks again at once.
local function take_returned()
  local rows = call("XPENDING", stream, GROUP, "-", "+", request.want + PAGE / 10, RETURNED)
  local has_failed = false
  for _, row in ipairs(rows) do
    if request.want == 0 then break end
    if row[4] >= request.attempts then
      fail(row[1], "not finished in " .. row[4] .. (row[4] == 1 and " delivery" or " deliveries"))
      has_failed = true
    elseif row[4] < math.max(1, math.min(2, request.attempts - 1)) then
      claim(row)
    elseif request.allows_suspect then
      reply.has_suspect = #result == 1 and claim(row)
      return false
    end
  end
  return not has_failed and request.want > 0
end

local function take()
  if not take_returned() then return end
  local read =
    call("XREADGROUP", "GROUP", GROUP, client, "COUNT", request.want, "STREAMS", stream, ">")
  for _, entry in ipairs(read and read[1][2] or {}) do deliver(entry) end
  reply.is_dry = request.want > 0
end

local function last_id(key)
  local entry = call("XREVRANGE", key, "+", "-", "COUNT", 1)[1]
  return entry and entry[1] or "0-0"
end

-- A client that waits for entries to be finished notes the length below which it wants a signal.
local function signal_and_subscribe(wake_below)
  if is_news or reply.unfinished < wake_below then
    call("XADD", signals, "MAXLEN", 1, "*", "changed", 1)
    call("HDEL", state, "wake_below")
    wake_below = 0
  end
  local wanted = reply.is_full and request.maxsize or request.joining and 1 or 0
  if reply.is_dry and reply.is_closed then
    wanted = math.max(wanted, (request.holding or 0) + (#result - 1) / 2 + 1)
  end
  if wanted > wake_below and wanted <= reply.unfinished then
    call("HSET", state, "wake_below", wanted)
  end
  if wanted > 0 or reply.is_dry then reply.cursors = { last_id(stream), last_id(signals) } end
end

-- The receipt tells a client that has reconnected which of its puts went in. It also shuts out a
-- request that arrives late, over the connection that was lost.
local stored = call("HMGET", receipt, "number", "put_number", "put_count")
if request.number <= (tonumber(stored[1]) or 0) then return redis.error_reply("STALE request") end
reply.put_number, reply.put_count = tonumber(stored[2]), tonumber(stored[3])

if request.held or call("EXISTS", stream) == 0 then create() end
if request.held then extend_after_restart() end
local fields = call("HMGET", state, "closed", "emptied", "wake_below")
local is_on_time = now <= (request.deadline or 0)
reply.is_closed, reply.emptied = fields[1] ~= false, tonumber(fields[2]) or 0
if is_on_time and not reply.is_closed then put_items() end
begin_writing()
if request.held and request.number > 1 or reply.put_number == request.number then
  call("HSET", receipt, "number", request.number, "put_number", reply.put_number or 0,
    "put_count", reply.put_count or 0)
  call("EXPIRE", receipt, RECEIPT_SECONDS)
end
if is_on_time and request.close and not reply.is_closed then
  call("HSET", state, "closed", 1)
  reply.is_closed, is_news = true, true
end

in_pages(request.done or {}, remove)
for _, id in ipairs(request.invalid or {}) do fail(id, "not JSON") end
give_back_own(request.abandoned, 0)
give_back_own(request.unused, 1)
if request.held then give_back_unknown() end
if request.holding or request.want then
  local is_new = call("ZADD", leases, now + request.lease, client) == 1
  reply.has_lapsed = is_new and request.holding ~= nil
end
if request.tidy then tidy() end
if request.want then take() end

reply.unfinished = call("XLEN", stream)
if has_removed and reply.unfinished == 0 then
  reply.emptied = call("HINCRBY", state, "emptied", 1)
end
signal_and_subscribe(tonumber(fields[3]) or 0)
result[1] = cjson.encode(reply)
return result
]==]
