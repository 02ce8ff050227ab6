--- Changes the module "socket.unix".
local import = ...
local object = import "luasocket.object"

import "luasocket.tcp"
import "luasocket.udp"

local unix = {}

---@param module table
function unix.adapt(module)
  module.stream = object.constructor("unixstream{master}", "unix")
  module.dgram = object.constructor("unixdgram{unconnected}", "unix", true)
  module.tcp, module.udp = module.stream, module.dgram
  setmetatable(module, { __call = module.stream })
end

return unix
