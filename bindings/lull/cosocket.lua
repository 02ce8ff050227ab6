--- lull.cosocket: the part of OpenResty's global `ngx` that its database drivers use, and the
--- modules of LuaJIT and OpenResty that they require.
local import = ...
local core = import "native.core"
local digests = import "cosocket.digests"
local lull = import "lull"
local native = import "native.drivers"
local object = import "luasocket.object"
local tcp = import "cosocket.tcp"

--- Makes reading a missing field an error, where it would fail later as a nameless nil.
---@param name string
---@param fields table
---@return table
local function complete(name, fields)
  local function refuse(_, key)
    local message = "lull.cosocket has no %s.%s: it has only what database drivers use"
    core.misuse(string.format(message, name, tostring(key)))
  end
  return setmetatable(fields, { __index = refuse })
end

local ngx = {
  null = native.null,
  config = { subsystem = "http", ngx_lua_version = 10025, nginx_version = 1025003, debug = false },
  socket = complete("ngx.socket", { tcp = tcp.new, stream = tcp.new, connect = tcp.connect }),
  md5 = digests.md5,
  md5_bin = digests.md5_bin,
  sha1_bin = digests.sha1_bin,
  encode_base64 = digests.encode_base64,
  decode_base64 = digests.decode_base64,
  now = lull.time,
}

--- The phase in which OpenResty has sockets, and no request.
---@return string
function ngx.get_phase()
  return "timer"
end

---@param seconds number
function ngx.sleep(seconds)
  seconds = object.number("sleep", 1, seconds);
  (native.can_wait() and lull.sleep or lull.blocking_sleep)(seconds)
end

---@param list table
local function clear(list)
  for key in next, list do
    rawset(list, key, nil)
  end
end

---@return table
local function new_table()
  return {}
end

local MODULES = {
  ["bit"] = import "cosocket.bit",
  ["table.clear"] = clear,
  ["table.new"] = new_table,
  ["resty.sha256"] = digests.sha256,
  ["resty.openssl.ssl"] = { from_socket = tcp.tls_of },
}

--- It comes last, and so only adds to the message for a module that is not found.
---@param name string
---@return string?
local function explain_absence(name)
  if name ~= "ffi" and not string.find(name, "^ngx%.") then return nil end
  return string.format("lull.cosocket has no '%s': it has only what database drivers use", name)
end

for name, module in pairs(MODULES) do
  package.preload[name] = package.preload[name] or function()
    return module
  end
end
table.insert(package.searchers, explain_absence)

rawset(_G, "ngx", complete("ngx", ngx))
rawset(_G, "unpack", rawget(_G, "unpack") or table.unpack)

return {}
