local calls = require "spec.support.calls"
local http = require "lull.http"
local lull = require "lull"
local process = require "lull.process"
local web = require "spec.support.web"

local fails = calls.fails

local function gzip(text)
  return assert(process.run({ "gzip", "-n" }, { stdin = text })).stdout
end

-- "hello" in the codings for which no program is at hand.
local RAW_DEFLATE = "\xcb\x48\xcd\xc9\xc9\x07\x00"
local ZLIB = "\x78\x9c" .. RAW_DEFLATE .. "\x06\x2c\x02\x15"
local BROTLI = "\x0b\x02\x80hello\x03"
local ZSTD = "\x28\xb5\x2f\xfd\x20\x05\x29\x00\x00hello"

local function head(coding)
  return ("HTTP/1.1 200 OK\r\nContent-Encoding: %s\r\n\r\n"):format(coding)
end

-- Gives each byte its own packet.
local function serve_slowly(coding, body)
  return web.serve_raw(function(stream)
    web.read_head(stream)
    stream:write(head(coding))
    for byte in body:gmatch "." do
      stream:write(byte)
      lull.sleep(0)
      lull.sleep(0)
    end
  end)
end

describe("the HTTP client decodes", function()
  local hello
  setup(function()
    hello = gzip "hello"
  end)

  it("as browsers do, in whatever pieces the body comes", function()
    for index, case in ipairs {
      { "gzip", hello, "hello" },
      { "X-GZIP", hello, "hello" },
      { "gzip", hello .. hello .. "\0\0\0" .. hello, "hellohellohello" },
      { "gzip", hello .. "\0\0\0\0", "hello" },
      { "gzip", hello .. "\n", "hello" },
      { "gzip", hello .. "\r\n<!-- cached -->", "hello" },
      { "gzip", "", "" },
      { "deflate", ZLIB, "hello" },
      { "deflate", RAW_DEFLATE, "hello" },
      { "deflate", RAW_DEFLATE .. "\0\r\n", "hello" },
      { "br", BROTLI, "hello" },
      { "zstd", ZSTD .. ZSTD, "hellohello" },
      { "br, identity, gzip", gzip(BROTLI), "hello" },
      { "gzip\r\nContent-Encoding: gzip", gzip(hello), "hello" },
      { "UTF-8", "hello", "hello" },
      { "gzip, unheard-of", hello, hello },
    } do
      local coding, body, expected = table.unpack(case)
      local quick <close> = web.serve_text(head(coding) .. body)
      local slow <close> = serve_slowly(coding, body)
      assert.equal(expected, assert(http.get(quick.url)).body, index)
      assert.equal(expected, assert(http.get(slow.url)).body, index)
      local response <close> = assert(http.get(slow.url, { stream = true }))
      assert.equal(expected, response.body:read_all(), index)
    end
  end)

  it("no body that is cut off, wherever that is", function()
    for coding, body in pairs { gzip = hello .. hello, deflate = ZLIB, br = BROTLI, zstd = ZSTD } do
      for size = coding == "gzip" and #hello + 1 or 1, #body - 1 do
        local server <close> = web.serve_text(head(coding) .. body:sub(1, size))
        fails("EOF", "cut off", http.get(server.url))
        local response <close> = assert(http.get(server.url, { stream = true }))
        fails("EPROTO", "cut off", response.body:read_all())
      end
    end
  end)

  it("no body with a wrong checksum, or with too many codings", function()
    local spoilt <close> = web.serve_text(head "gzip" .. hello:sub(1, -9) .. "1234\5\0\0\0")
    fails("EPROTO", "content-encoding", http.get(spoilt.url))
    local nested <close> = web.serve_text(head "gzip, gzip, gzip, gzip, gzip" .. hello)
    fails("EPROTO", "more than 4 content codings", http.get(nested.url))
  end)

  it("nothing with decompress = false, and does not ask for it", function()
    local asked
    local server <close> = web.serve(function(request)
      asked = request.headers["accept-encoding"]
      return 200, hello, { ["content-encoding"] = "gzip" }
    end)
    assert.equal(hello, assert(http.get(server.url, { decompress = false })).body)
    assert.is_nil(asked)
    assert(http.get(server.url, { headers = { range = "bytes=0-" } }))
    assert.is_nil(asked)
  end)

  it("while the other tasks take turns", function()
    local text = ("\0"):rep(16 << 20)
    local server <close> = web.serve_text(head "gzip, gzip" .. gzip(gzip(text)))
    local response <close> = assert(http.get(server.url, { stream = true }))
    assert.equal("\0", response.body:read(1))
    local turns = 0
    local counter = lull.spawn(function()
      while true do
        turns = turns + 1
        lull.sleep(0)
      end
    end)
    local rest = response.body:read_all()
    counter:cancel()
    assert.equal(#text - 1, #rest)
    assert.is_true(turns >= 15, turns)
    assert.is_true(assert(http.get(server.url)).body == text)
  end)

  it("no endless padding", function()
    local server <close> = web.serve_raw(function(stream)
      web.read_head(stream)
      stream:write(head "gzip", hello)
      repeat
      until not stream:write(("\0"):rep(65536))
    end)
    fails("EMSGSIZE", "max_body", http.get(server.url, { max_body = 100 }))
  end)
end)
