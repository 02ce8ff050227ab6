--- The hashes and base64 with which drivers log in.
local import = ...
local native = import "native.drivers"
local object = import "luasocket.object"

local digests = {}

--- OpenResty takes nil for an empty string here.
---@param name string
---@param data any
---@return string
local function text(name, data)
  return data == nil and "" or object.text(name, 1, data)
end

---@param data string
---@return string
function digests.md5_bin(data)
  return native.digest("MD5", text("md5_bin", data))
end

---@param data string
---@return string
function digests.md5(data)
  return string.format(
    "%016x%016x",
    string.unpack(">i8i8", native.digest("MD5", text("md5", data)))
  )
end

---@param data string
---@return string
function digests.sha1_bin(data)
  return native.digest("SHA1", text("sha1_bin", data))
end

---@param data string
---@param no_padding? boolean
---@return string
function digests.encode_base64(data, no_padding)
  local encoded = native.encode_base64(text("encode_base64", data))
  return no_padding and string.match(encoded, "^[^=]*") or encoded
end

--- The padding is optional.
---@param encoded string
---@return string? data
function digests.decode_base64(encoded)
  local digits = string.match(object.text("decode_base64", 1, encoded), "^[^=]*")
  if #digits % 4 == 1 or string.find(digits, "[^A-Za-z0-9+/]") then return nil end
  local data = native.decode_base64(digits .. string.rep("=", -#digits % 4))
  return string.sub(data, 1, #digits * 3 // 4)
end

--- The module "resty.sha256". An object is the list of its pieces.
local Sha256 = {}
Sha256.__index = Sha256
digests.sha256 = Sha256

---@return table
function Sha256.new()
  return setmetatable({}, Sha256)
end

---@param data string
---@return true
function Sha256:update(data)
  self[#self + 1] = object.text("update", 1, data)
  return true
end

---@return string
function Sha256:final()
  return native.digest("SHA256", table.concat(self))
end

---@return true
function Sha256:reset()
  for index = #self, 1, -1 do
    self[index] = nil
  end
  return true
end

return digests
