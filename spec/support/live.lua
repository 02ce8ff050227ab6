-- Runs a script and follows its output as it comes, for specs that must act in the middle of it.
local command = require "spec.support.command"

local live = {}

-- ThreadSanitizer holds a signal back until the thread calls something that it has instrumented.
live.defers_signals = (os.getenv "LULL_SANITIZE" or ""):find "thread" ~= nil
live.spin = live.defers_signals and "while true do os.time() end" or "while true do end"

local Child = {}
Child.__index = Child

-- Reads up to a line that matches, and returns its captures.
function Child:expect(pattern)
  for line in self.pipe:lines() do
    self.output = self.output .. line .. "\n"
    if line:find(pattern) then return line:match(pattern) end
  end
  error(("no line matches %q in:\n%s"):format(pattern, self.output), 2)
end

function Child:signal(name)
  assert(os.execute(("kill -%s %d"):format(name, self.pid)))
end

-- Returns the exit status, and all that was written to stdout and stderr.
function Child:finish()
  self.output = self.output .. self.pipe:read "a"
  local _, how, code = self.pipe:close()
  return how == "signal" and -code or code, self.output
end

function Child:__close()
  if io.type(self.pipe) == "file" then
    os.execute(("kill -KILL %d 2>/dev/null"):format(self.pid))
    self.pipe:close()
  end
  local _ <close> = self.folder
end

-- Starts `source`, which has the local `lull`, as script.lua. The words before it are the command
-- and its flags. Every signal has its default action, whatever the specs themselves inherited.
function live.start_with(words, source)
  local folder = command.folder()
  command.write_file(folder / "script.lua", 'local lull = require "lull" ' .. source)
  local line = "exec timeout -s KILL 60 sh -c 'echo $$; exec env --default-signal \"$@\"' sh"
  for _, word in ipairs(words) do
    line = line .. " " .. command.quote(word)
  end
  local pipe = assert(io.popen(("%s %s 2>&1"):format(line, command.quote(folder / "script.lua"))))
  local pid = assert(tonumber(pipe:read "l"))
  return setmetatable({ folder = folder, pipe = pipe, pid = pid, output = "" }, Child)
end

function live.start(source, ...)
  return live.start_with({ command.lull, ... }, source)
end

-- Builds spec/support/foreign.c in `folder`, and returns Lua code that loads it as `foreign`.
function live.build_foreign(folder)
  local line = "cc -shared -fPIC -pthread $(pkg-config --cflags lua5.4) spec/support/foreign.c -o "
  local result = command.shell(line .. command.quote(folder / "foreign.so"))
  assert(result.code == 0, result.stderr)
  return ("package.cpath = package.cpath .. %q local foreign = require 'foreign' "):format(
    ";" .. folder / "?.so"
  )
end

return live
