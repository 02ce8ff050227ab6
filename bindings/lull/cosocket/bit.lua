--- LuaJIT's module "bit", whose results are signed and have 32 bits.
local import = ...
local object = import "luasocket.object"

local bit = {}

---@param value any
---@return integer
local function unsigned(value)
  local integer = math.tointeger(value)
  integer = integer or math.floor(object.number("bit", 1, value) % 0x1p32 + 0.5)
  return integer & 0xffffffff
end

---@param integer integer
---@return integer
local function signed(integer)
  return (integer & 0xffffffff ~ 0x80000000) - 0x80000000
end

--- Extends an operation on two values to any number of them.
---@param combine fun(a: integer, b: integer): integer
---@return fun(...: number): integer
local function fold(combine)
  return function(first, ...)
    local result = unsigned(first)
    for index = 1, select("#", ...) do
      result = combine(result, unsigned((select(index, ...))))
    end
    return signed(result)
  end
end

--- Only the lowest five bits of a count matter.
---@param move fun(value: integer, count: integer): integer
---@return fun(value: number, count: number): integer
local function shift(move)
  return function(value, count)
    return signed(move(unsigned(value), unsigned(count) & 31))
  end
end

-- stylua: ignore start
bit.band = fold(function(a, b) return a & b end)
bit.bor = fold(function(a, b) return a | b end)
bit.bxor = fold(function(a, b) return a ~ b end)
bit.lshift = shift(function(value, count) return value << count end)
bit.rshift = shift(function(value, count) return value >> count end)
bit.arshift = shift(function(value, count) return signed(value) >> count end)
bit.rol = shift(function(value, count) return value << count | value >> 32 - count end)
bit.ror = shift(function(value, count) return value >> count | value << 32 - count end)
-- stylua: ignore end

---@param value number
---@return integer
function bit.tobit(value)
  return signed(unsigned(value))
end

---@param value number
---@return integer
function bit.bnot(value)
  return signed(~unsigned(value))
end

---@param value number
---@return integer
function bit.bswap(value)
  return (string.unpack("<i4", string.pack(">I4", unsigned(value))))
end

---@param value number
---@param digits? integer A negative count gives capitals.
---@return string
function bit.tohex(value, digits)
  digits = digits and bit.tobit(digits) or 8
  local text = string.format(digits < 0 and "%08X" or "%08x", unsigned(value))
  return string.sub(text, 9 - math.min(math.abs(digits), 8))
end

return bit
