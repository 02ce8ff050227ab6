-- Any graph of values comes back from a worker with the same shape. LULL_LONG_TESTS=1 tries more.
local lull = require "lull"
local workers = require "spec.support.workers"

local seeds = os.getenv "LULL_LONG_TESTS" == "1" and 20000 or 200
local random = math.random

local named = { _G, string, math.max, pairs, lull, lull.sleep, workers, workers.pid }
local numbers = { 0, -0.0, 1, 1.5, 127, 128, 2 ^ 53, math.huge, math.mininteger, math.maxinteger }

local function pick(list)
  return list[random(#list)]
end

local function random_string()
  local bytes = {}
  for index = 1, pick { 0, 1, 3, 40, 41, 127, 128, 300 } do
    bytes[index] = random(0, 255)
  end
  return string.char(table.unpack(bytes))
end

local function new_closure()
  local a, b, c
  return function(...)
    a, b, c = ...
    return a, b, c
  end
end

-- Returns packed values that lead into a graph of tables and closures, linked at random.
local function random_graph()
  local tables, closures, strings = {}, {}, { random_string(), random_string() }
  for index = 1, random(20) do
    tables[index] = {}
  end
  for index = 1, random(8) do
    closures[index] = new_closure()
  end
  local function value()
    local choice = random(10)
    if choice == 1 then return random_string() end
    if choice == 2 then return random(0) end
    if choice == 3 then return random() end
    return pick(
      ({ tables, tables, closures, strings, named, numbers, { true, false } })[choice - 3]
    )
  end
  for _, object in ipairs(tables) do
    for index = 1, pick { 0, 1, 5, 140 } do
      if random(8) > 1 then object[index] = value() end
    end
    for _ = 1, random(0, 5) do
      object[pick { random_string(), random(-3, 200), random(), true, pick(named) }] = value()
    end
    if random(4) == 1 then object.nan = 0 / 0 end
    -- One key that is an object, as a second could not be told from it in the copy.
    if random(3) == 1 then object[pick(pick { tables, closures })] = value() end
    if random(3) == 1 then setmetatable(object, pick(tables)) end
  end
  for _, closure in ipairs(closures) do
    closure(value(), value(), nil)
    if random(2) == 1 then debug.upvaluejoin(closure, random(3), pick(closures), random(3)) end
  end
  local values = { n = random(0, 6) }
  for index = 1, values.n do
    if random(6) > 1 then values[index] = pick { value(), pick(tables), pick(closures) } end
  end
  return values
end

local is_named = {}
for _, value in ipairs(named) do
  is_named[value] = true
end

local function is_object(value)
  return (type(value) == "table" or type(value) == "function") and not is_named[value]
end

local function survey(object)
  local count, object_key = 0, nil
  for key in next, object do
    count = count + 1
    if is_object(key) then object_key = key end
  end
  return count, object_key
end

-- Raises unless the objects and upvalues of `copy` pair off one to one with those of `original`.
local function compare(original, copy)
  local partner = {}
  local function pair_off(a, b)
    if partner[a] == nil and partner[b] == nil and a ~= b then
      partner[a], partner[b] = b, a
      return true
    end
    if partner[a] ~= b then error "the sharing differs" end
  end
  local function visit(a, b)
    if math.type(a) == "float" and math.type(b) == "float" then
      if ("n"):pack(a) ~= ("n"):pack(b) then error "a float differs" end
    elseif not is_object(a) or type(a) ~= type(b) then
      if a ~= b or math.type(a) ~= math.type(b) then error(("%s became %s"):format(a, b)) end
    elseif not pair_off(a, b) then
      return
    elseif type(a) == "function" then
      if string.dump(a) ~= string.dump(b) then error "the code differs" end
      for index = 1, 3 do
        pair_off(debug.upvalueid(a, index), debug.upvalueid(b, index))
        visit(select(2, debug.getupvalue(a, index)), select(2, debug.getupvalue(b, index)))
      end
    else
      local count, object_key = survey(a)
      local copy_count, copy_key = survey(b)
      if count ~= copy_count then error "the number of fields differs" end
      visit(object_key, copy_key)
      for key, value in next, a do
        visit(value, rawget(b, key == object_key and copy_key or key))
      end
      visit(getmetatable(a), getmetatable(b))
    end
  end
  visit(original, copy)
  return true
end

local function echo(...)
  return ...
end

describe("a round trip", function()
  for _, kind in ipairs(workers.kinds) do
    it("through a " .. kind.name .. " keeps the shape of random graphs", function()
      for seed = 1, seeds do
        math.randomseed(seed)
        local values = random_graph()
        local copy = table.pack(kind.run(echo, table.unpack(values, 1, values.n)))
        local ok, reason = pcall(compare, values, copy)
        assert(ok, ("seed %d: %s"):format(seed, reason))
      end
    end)
  end

  it("is judged by a comparison that sees lost sharing", function()
    local shared = {}
    assert.has_error(function()
      compare({ shared, shared }, { {}, {} })
    end)
    assert.has_error(function()
      compare({ 1 }, { 1.0 })
    end)
  end)
end)
