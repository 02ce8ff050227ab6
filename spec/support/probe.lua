local command = require "spec.support.command"

local probe = {}

-- Builds spec/diagnostics/probe.c as `path`, and returns Lua code that loads it as `probe`.
function probe.build(path)
  local line = "cc -shared -fPIC -pthread -Ibindings $(pkg-config --cflags lua5.4) "
  local result = command.shell(line .. "spec/diagnostics/probe.c -o " .. command.quote(path))
  assert(result.code == 0, result.stderr)
  return ("local probe = assert(package.loadlib(%q, 'luaopen_probe'))() "):format(path)
end

return probe
