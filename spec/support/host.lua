-- Builds spec/core/host/host.c, and runs scripts in it.
local assert = require "luassert"
local command = require "spec.support.command"

local host = {}

local folder

-- Builds a program against the library of this build, and under its sanitizers.
function host.compile(source, name)
  local sanitizers = os.getenv "LULL_SANITIZE"
  local result = command.shell(table.concat({
    ("build=$(realpath %s) &&"):format(command.quote(command.build)),
    "cc -std=gnu11 -g -Wall -Wextra -Werror -pthread -Ibindings",
    sanitizers and "-fsanitize=" .. sanitizers or "",
    source,
    "-o " .. command.quote(folder / name),
    '-L"$build" -Xlinker -rpath -Xlinker "$build" -llull',
    (sanitizers or ""):find "thread" and "-Wl,--no-as-needed -llongjmp" or "",
    "$(pkg-config --cflags --libs lua5.4 libuv)",
  }, " "))
  assert.equal(0, result.code, result.stderr)
  return folder / name
end

function host.build()
  folder = command.folder()
  host.program = host.compile("spec/core/host/host.c", "host")
end

function host.remove()
  local _ <close> = folder
end

local prelude = [[local lull = host.open()
  local function drive()
    while host.step() do host.poll(host.timeout()) end
    return host.finish()
  end
  local function kind(ok, err) return ok, lull.kind(err) end ]]

-- Runs each script in a thread of the host. Returns the lines printed, joined by " | ", and stderr.
function host.run(...)
  local words = { host.program }
  for index, script in ipairs { ... } do
    words[index + 1] = prelude .. script
  end
  local result = command.run(words)
  assert.equal(0, result.code, result.stdout .. result.stderr)
  return result.stdout:gsub("\t", " "):gsub("\n(.)", " | %1"):gsub("\n$", ""), result.stderr
end

function host.prints(expected, script)
  assert.equal(expected, (host.run(script)))
end

return host
