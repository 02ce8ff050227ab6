--- Compares lull.json with lua-cjson, in processor time. Usage: lull scripts/bench/json.lua
local cjson = require "cjson"
local json = require "lull.json"

local ROUNDS, BYTES_PER_ROUND = 5, 10e6

---@param count integer
---@param make fun(index: integer): any
---@return string
local function list_of(count, make)
  local list = {}
  for index = 1, count do
    list[index] = make(index)
  end
  return json.encode(list)
end

---@param index integer
---@return table
local function order_line(index)
  return { sku = ("item-%04d"):format(index * 37), count = index % 3 + 1, cents = index * 199 }
end

---@param index integer
---@return string
local function paragraph(index)
  return ('Paragraph %d of the "café" review.\n'):format(index) .. ("Some plain words. "):rep(10)
end

local samples = {
  { "20 records", list_of(20, order_line) },
  { "20,000 records", list_of(20000, order_line) },
  { "floats", list_of(1000, math.sqrt) },
  { "text", list_of(100, paragraph) },
}

--- The best of several rounds, in megabytes of JSON a second.
---@param fn function
---@param input any
---@param size integer
---@return number
local function speed(fn, input, size)
  local calls, best = BYTES_PER_ROUND // size, math.huge
  for _ = 1, ROUNDS do
    local began = os.clock()
    for _ = 1, calls do
      fn(input)
    end
    best = math.min(best, os.clock() - began)
  end
  return calls * size / best / 1e6
end

print(("%-24s %10s %10s %7s"):format("MB/s", "lull.json", "lua-cjson", "ratio"))
for _, sample in ipairs(samples) do
  local name, text = table.unpack(sample)
  for _, call in ipairs { "decode", "encode" } do
    local input = call == "decode" and text or json.decode(text)
    local ours, theirs = speed(json[call], input, #text), speed(cjson[call], input, #text)
    print(("%-24s %10.0f %10.0f %7.2f"):format(call .. " " .. name, ours, theirs, ours / theirs))
  end
end
