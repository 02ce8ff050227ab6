--- Changes the module "socket.core", whose table is also that of "socket".
local import = ...
local check = import "check"
local dns = import "luasocket.dns"
local lull = import "lull"
local make_select = import "luasocket.select"
local native = import "native.drivers"
local object = import "luasocket.object"
local tcp = import "luasocket.tcp"

import "luasocket.udp"

local core = {}

---@param stock_sleep function
---@return function sleep
local function make_sleep(stock_sleep)
  return function(seconds)
    seconds = object.number("sleep", 1, seconds)
    if not native.can_wait() then return stock_sleep(seconds) end
    lull.sleep(seconds)
  end
end

--- LuaSocket calls a finalizer from C, where it could not wait.
---@param stock_try function It raises what `socket.protect` catches.
---@return function newtry
local function make_newtry(stock_try)
  return function(finalizer)
    if finalizer ~= nil then check.argument("newtry", 1, finalizer, "function") end
    return function(...)
      if ... then return ... end
      if finalizer then finalizer() end
      return stock_try(...)
    end
  end
end

---@param socket table
function core.adapt(socket)
  for suffix, family in pairs { [""] = false, ["4"] = "inet", ["6"] = "inet6" } do
    socket["tcp" .. suffix] = object.constructor("tcp{master}", family or nil)
    socket["udp" .. suffix] = object.constructor("udp{unconnected}", family or nil, true)
  end
  socket.connect, socket.gettime = tcp.connect, lull.time
  socket.select = make_select(socket.select)
  socket.sleep = make_sleep(socket.sleep)
  socket.newtry = make_newtry(socket.newtry())
  dns.adapt(socket.dns)
end

return core
