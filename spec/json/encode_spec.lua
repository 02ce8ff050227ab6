local json = require "lull.json"

local function refusal(value, options)
  local ok, message = pcall(json.encode, value, options)
  assert.is_false(ok)
  return message:match "encode_spec.lua:%d+: bad argument #%d to 'encode' %((.*)%)$" or message
end

local function nested(levels)
  local value = {}
  for _ = 2, levels do
    value = { value }
  end
  return value
end

describe("json.encode", function()
  it("writes literals and integers", function()
    assert.equal(
      "[true,false,null,0,-1,9,10]",
      json.encode { true, false, json.null, 0, -1, 9, 10 }
    )
    assert.equal("null", json.encode(nil))
    assert.equal("9223372036854775807", json.encode(math.maxinteger))
    assert.equal("-9223372036854775808", json.encode(math.mininteger))
  end)

  it("writes floats as floats, with the fewest digits", function()
    assert.equal(
      "[1.0,-0.0,0.1,100000.0,0.30000000000000004,1e+16,1e+23,0.0001,1e-05,5e-324]",
      json.encode { 1.0, -0.0, 0.1, 1e5, 0.1 + 0.2, 1e16, 1e23, 1e-4, 1e-5, 5e-324 }
    )
  end)

  it("writes floats that read back bit for bit", function()
    local bits = 1
    for round = 1, 4000 do
      bits = bits * 6364136223846793005 + 1442695040888963407
      local float = string.unpack("d", string.pack("j", bits))
      if round % 2 == 0 then float = bits / 10 ^ (round % 25) end
      if math.abs(float) < math.huge then
        local back = json.decode(json.encode(float))
        if ("%q"):format(back) ~= ("%q"):format(float) then error(("%q"):format(float)) end
      end
    end
  end)

  it("escapes quotes, backslashes and control characters, and nothing else", function()
    assert.equal([["\"\\/\b\f\n\r\t\u0000\u001f"]], json.encode '"\\/\b\f\n\r\t\0\31')
    assert.equal(
      '{"я\\n":"\127€😀\u{FFFD}"}',
      json.encode { ["я\n"] = "\127€😀\u{FFFD}" }
    )
  end)

  it("finds each special character at each place of a long string", function()
    for _, special in ipairs { '"', "\\", "\31", "\0", "é", "😀" } do
      for _, start in ipairs { 0, 4088 } do
        for place = start, start + 9 do
          local text = ("x"):rep(place) .. special .. ("y"):rep(9)
          assert.equal(text, json.decode(json.encode(text)))
        end
      end
    end
    assert.equal(6 * 20000 + 2, #json.encode(("\1"):rep(20000)))
  end)

  it("tells an empty array from an empty object", function()
    assert.equal("[{},[],[]]", json.encode { {}, json.array(), json.array {} })
    assert.equal('[[],{},{"a":[]}]', json.encode(json.decode '[[],{},{"a":[]}]'))
    local emptied = json.decode "[1]"
    emptied[1] = nil
    assert.equal("[]", json.encode(emptied))
    assert.equal("[]", json.encode(setmetatable({}, { __jsontype = "array" })))
  end)

  it("writes a list in order however it was filled", function()
    local list = { [3] = 3, [5] = 5 }
    list[4], list[2], list[1] = 4, 2, 1
    assert.equal("[1,2,3,4,5]", json.encode(list))
    assert.equal("[1,2,3,4]", json.encode { 1, 2, [4] = 4, [3] = 3 })
  end)

  it("writes a table that occurs twice, and runs no metamethod", function()
    local shared = setmetatable({ 1 }, { __index = error, __len = error, __pairs = error })
    assert.equal("[[1],[1]]", json.encode { shared, shared })
  end)

  it("sorts keys by their bytes", function()
    local value = { b = { z = 1, y = 2 }, a = 1, ab = 2, B = 3, ["é"] = 4, ["a\0"] = 5, [""] = 6 }
    assert.equal(
      [[{"":6,"B":3,"a":1,"a\u0000":5,"ab":2,"b":{"y":2,"z":1},"é":4}]],
      json.encode(value, { sort = true })
    )
  end)

  it("indents", function()
    local value = { a = { 1, {}, json.array() } }
    local tabbed = '{\n\t"a": [\n\t\t1,\n\t\t{},\n\t\t[]\n\t]\n}'
    assert.equal(tabbed, json.encode(value, { indent = "\t" }))
    assert.equal(tabbed:gsub("\t", "   "), json.encode(value, { indent = 3 }))
    assert.equal('{"a":[1,{},[]]}', json.encode(value, { indent = 0 }))
  end)

  it("refuses what JSON cannot hold, with the path to it", function()
    local cycle = { list = { {} } }
    cycle.list[1].up = cycle
    local cases = {
      ["NaN"] = 0 / 0,
      ["NaN at a[2].b"] = { a = { 1, { b = 0 / 0 } } },
      ['infinity at [1]["a b"]'] = { { ["a b"] = -math.huge } },
      ["a cycle at list[1].up"] = cycle,
      ["a sparse array (item 2 is nil) at a"] = { a = { 1, nil, 3 } },
      ["a sparse array (item 1 is nil)"] = { [math.maxinteger] = 1 },
      ["text that is not UTF-8 at [1]"] = { "12345678\xED\xA0\x80" },
      ["text that is not UTF-8"] = "\xC3",
      ["a key that is not UTF-8 at a"] = { a = { ["\xFF"] = 1 } },
      ["a table that is both an array and an object"] = { 1, a = 2 },
      ["a table that is both an array and an object at [1]"] = { json.array { a = 2 } },
      ["a table with the key 0"] = { [0] = 1, 2 },
      ["a table with the key 1.5"] = { [1.5] = 1, a = 1 },
      ["a table with a boolean as a key"] = { [true] = 1 },
      ["a function at f"] = { f = print },
      ["a FILE* at [1]"] = { io.stdout },
    }
    for expected, value in pairs(cases) do
      assert.equal("cannot encode " .. expected, refusal(value))
      assert.equal("cannot encode " .. expected, refusal(value, { sort = true, indent = 1 }))
      assert.equal("[1]", json.encode { 1 })
    end
  end)

  it("takes 1,000 levels, and refuses more with a short path", function()
    assert.equal(2 * 999 + 2, #json.encode(nested(1000)))
    local steps = ("[1]"):rep(8)
    local expected = "cannot encode nesting more than 1000 levels deep at " .. steps .. " ... "
    assert.equal(expected .. steps, refusal(nested(1001)))
    assert.equal(expected .. steps, refusal(nested(5000)))
  end)

  it("refuses wrong options, and no value at all", function()
    assert.equal("unknown option 'pretty'", refusal(1, { pretty = true }))
    assert.matches("option 'sort'", refusal(1, { sort = 1 }))
    for _, indent in ipairs { -1, 17, 1.5, "x", " \0", {} } do
      assert.matches("option 'indent'", refusal(1, { indent = indent }))
    end
    assert.error_matches(json.encode, "value expected")
  end)
end)

describe("json.array", function()
  it("marks the table that it is given, once or twice", function()
    local list = {}
    assert.equal(list, json.array(json.array(list)))
    assert.equal("[]", json.encode(list))
  end)

  it("refuses other values, and replaces no metatable", function()
    assert.error_matches(function()
      json.array "a"
    end, "table expected, got string")
    assert.error_matches(function()
      json.array(setmetatable({}, {}))
    end, "already has a metatable")
  end)
end)
