local json = require "lull.json"

local function decode(text)
  local value, message = json.decode(text)
  assert.is_nil(message, text)
  return value
end

-- Returns the line, the column and the cause.
local function fault(text)
  local value, message, code = json.decode(text)
  assert.same({ nil, "EINVAL" }, { value, code }, text)
  local line, column, cause = message:match "^invalid JSON at line (%d+), column (%d+): (.+)$"
  assert.not_matches("simdjson", cause)
  return tonumber(line), tonumber(column), cause
end

local function is_exactly(expected, found)
  assert.equal(("%q"):format(expected), ("%q"):format(found))
end

-- simdjson has one path for a value that is the whole text, and another for one inside it. The
-- long integer sends the text through the second look as well.
local function in_each_place(text, check)
  check(text, function(value)
    return value
  end)
  for _, frame in ipairs { "[%s]", "[ %s\r\n,0]", "[%s,100000000000000000000]" } do
    check(frame:gsub("%%s", (text:gsub("%%", "%%%%"))), function(list)
      return list[1]
    end)
  end
end

local function accepts(cases)
  for text, expected in pairs(cases) do
    in_each_place(text, function(whole, ...)
      is_exactly(expected, select(-1, ...)(decode(whole)))
    end)
  end
end

local function refuses(texts)
  for _, text in ipairs(texts) do
    in_each_place(text, fault)
  end
end

local function words(text)
  local list = {}
  for word in text:gmatch "%S+" do
    list[#list + 1] = word
  end
  return list
end

describe("json.decode", function()
  it("reads the three literals, in lower case and whole", function()
    assert.same({ true, false, json.null }, decode "[true,false,null]")
    assert.same({ false }, { json.decode "false" })
    assert.equal(json.null, decode "null")
    refuses(words "True FALSE Null tru fals nul truex nulll true1 undefined nil")
  end)

  it("keeps integers of 64 bits exact", function()
    accepts {
      ["0"] = 0,
      ["-0"] = 0,
      ["-12"] = -12,
      ["9007199254740993"] = 9007199254740993,
      ["9223372036854775807"] = math.maxinteger,
      ["-9223372036854775808"] = math.mininteger,
    }
  end)

  it("makes floats of larger integers", function()
    accepts {
      ["9223372036854775808"] = 2.0 ^ 63,
      ["-9223372036854775809"] = -2.0 ^ 63,
      ["18446744073709551615"] = 2.0 ^ 64,
      ["18446744073709551616"] = 2.0 ^ 64,
      ["28446744073709551616"] = 28446744073709551616.0,
      ["-123123123123123123123123123123"] = -123123123123123123123123123123.0,
      ["1" .. ("0"):rep(308)] = 1e308,
    }
    local text = '["100000000000000000000",100000000000000000000,1]'
    assert.same({ "100000000000000000000", 1e20, 1 }, decode(text))
  end)

  it("makes the nearest float of a number with a point or an exponent", function()
    accepts {
      ["1.0"] = 1.0,
      ["-0.0"] = -0.0,
      ["1e2"] = 100.0,
      ["1E+2"] = 100.0,
      ["25e-002"] = 0.25,
      ["0e0"] = 0.0,
      ["0.1"] = 0.1,
      ["5e-324"] = 5e-324,
      ["1.7976931348623157e308"] = 1.7976931348623157e308,
      ["123e-10000000"] = 0.0,
      ["0." .. ("0"):rep(400) .. "1e401"] = 1.0,
      ["9007199254740993.00000000000000000000001"] = 9007199254740994.0,
    }
  end)

  it("refuses numbers outside the grammar, or too large for a float", function()
    refuses(words "+1 - -- --1 01 -01 00 1. .5 -.5 1.e1 1e 1e+ 1e+-1 1e1.5 1.2.3 0x10 1a 1_0")
    refuses(words "NaN -NaN Infinity -Infinity inf １ 1e999 -1e999 1e99999999999999999999")
    refuses { "- 1", "1 000", "1" .. ("0"):rep(309), "0100000000000000000000" }
  end)

  it("reads every escape, and all of Unicode", function()
    accepts {
      ['""'] = "",
      [ [["\"\\\/\b\f\n\r\t"]] ] = '"\\/\b\f\n\r\t',
      [ [["a\u0000b"]] ] = "a\0b",
      [ [["\u00e9\u20AC\uFFFF"]] ] = "é€\u{FFFF}",
      [ [["\ud83d\uDE00\uDBFF\uDFFF"]] ] = "😀\u{10FFFF}",
      [ [["\\u0041"]] ] = "\\u0041",
      ['"\127 /* я */ \u{2028}\u{FFFD}\u{FEFF}"'] = "\127 /* я */ \u{2028}\u{FFFD}\u{FEFF}",
    }
  end)

  it("refuses bad escapes, bare control characters and other quotes", function()
    refuses(words [["\a" "\x41" "\'" "\U0041" "\u" "\u004" "\u00g0" "\u+041" "\" "a 'a' a"]])
    refuses(words [["\ud800" "\udc00" "\ud800a" "\ud800\n" "\ud800\ud800" "\udc00\ud800"]])
    refuses(words [["\ud800\u0041" "\ud800\ue000"]])
    for byte = 0, 31 do
      refuses { '"' .. string.char(byte) .. '"', '"\\' .. string.char(byte) .. '"' }
    end
  end)

  it("refuses what is not UTF-8", function()
    local bad = "\x80 \xC3 \xC0\xAF \xE0\x80\xAF \xE2\x82 \xED\xA0\x80 \xF4\x90\x80\x80 \xFF"
    for _, bytes in ipairs(words(bad)) do
      assert.same({ 1, 3, "the text is not UTF-8" }, { fault('"a' .. bytes .. '"') })
    end
    assert.same({ 1, 1, "the text is not UTF-8" }, { fault "\xFF\xFE[\0]\0" })
  end)

  it("reads arrays and objects, where the last of two equal keys counts", function()
    assert.same({ {}, { { 1 } }, { a = {} } }, decode '[[],[[1]],{"a":{}}]')
    assert.same({ [""] = 1, ["a\0"] = 2, ["1"] = 3 }, decode [[{"":1,"a\u0000":2,"1":3}]])
    assert.same({ a = 2 }, decode '{"a":1,"a":2}')
    assert.equal(3, #decode "[null,null,null]")
  end)

  it("refuses broken structure", function()
    refuses(words "[ [1 [1, [,] [,1] [1,] [1,,2] [1:2] [1} [1]] [[1] } : [1;2] [][] (1)")
    refuses(words '{ {"a" {"a": {"a":1 {"a"} {"a":} {:1} {"a",1} {"a"::1} {"a":1,} {,} {"a":1]')
    refuses(words '{a:1} {1:1} {null:1} {[]:1} {"a":1"b":2} {"a":1}} "a""b" 1/**/ 1// #')
    for _, text in ipairs { "", " \n", "1,", "[1],", "]", "1 2", "[1 2]" } do
      fault(text)
    end
  end)

  it("takes four characters as white space, and no other", function()
    local spaced = ('_{_"a"_:_[_1_,_true_]_}_'):gsub("_", " \t\r\n")
    assert.same({ a = { 1, true } }, decode(spaced))
    for _, space in ipairs { "\0", "\f", "\v", "\26", "\u{A0}", "\u{2060}" } do
      for _, value in ipairs(words '1 1.5 true false null "a" [] {}') do
        refuses { space .. value, value .. space, value .. space .. "x" }
      end
    end
  end)

  it("skips one byte order mark, at the start", function()
    assert.same({ a = 1 }, decode '\u{FEFF}{\r\n\t"a": 1\r\n}\r\n')
    assert.same({ 1, 2, "expected a value, found 'x'" }, { fault "\u{FEFF}[x]" })
    for _, text in ipairs { "\u{FEFF}", "\u{FEFF}\u{FEFF}1", " \u{FEFF}1", "\xEF\xBB{}" } do
      fault(text)
    end
  end)

  it("says where the fault is, in lines and characters, and what it is", function()
    for _, ending in ipairs { "\n", "\r\n", "\r" } do
      local text = ('{\n  "имя": "я" "b": 1\n}'):gsub("\n", ending)
      assert.same({ 2, 14, "expected ',' or '}', found '\"'" }, { fault(text) })
    end
    assert.same({ 1, 1, "expected a value, but the text ends" }, { fault "" })
    assert.same({ 1, 4, "expected the string's closing quote, but the text ends" }, { fault '["a' })
    assert.same({ 1, 4, "line break in a string" }, { fault '["a\n"]' })
    assert.same({ 1, 5, "invalid escape in a string" }, { fault [["C:a\users"]] })
    assert.same({ 1, 2, "expected a key in double quotes, found U+201C" }, { fault "{“a”:1}" })
    assert.same({ 1, 4, "expected the end of the text, found '{'" }, { fault "{} {}" })
    assert.same({ 1, 4, "the number is too large for a float" }, { fault "[1,1e999]" })
  end)

  it("takes 1,000 levels, and refuses one more or a million", function()
    for _, core in ipairs { "[]", "[1]", "{}", '{"a":1}' } do
      local text = ("["):rep(999) .. core .. ("]"):rep(999)
      assert.equal(text, json.encode(decode(text)))
      assert.same({ 1, 1001, "nesting more than 1000 levels deep" }, { fault("[" .. text .. "]") })
    end
    assert.equal(1001, select(2, fault(("["):rep(1e6) .. ("]"):rep(1e6))))
    assert.equal(5001, select(2, fault(('{"a":'):rep(1e6))))
  end)

  it("reads the densest texts on both sides of the size whose buffers are kept", function()
    for _, item in ipairs { "1", '""' } do
      for size = 65530, 65542, 3 do
        local count = size // (#item + 1)
        assert.equal(count, #decode("[" .. item:rep(count, ",") .. "]"))
      end
    end
    assert.equal(300000, #decode('"' .. ("x"):rep(300000) .. '"'))
  end)

  it("needs a string", function()
    assert.error_matches(function()
      json.decode(nil)
    end, "bad argument #1 to 'decode' %(string expected, got nil%)")
  end)
end)
