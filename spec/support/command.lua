-- Runs programs to their end, for specs of what a whole process prints and returns.
local command = {}

command.build = os.getenv "LULL_BUILD" or "build"
command.lull = command.build .. "/lull"

function command.quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

function command.read_file(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

function command.write_file(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
end

-- A new folder, removed when it is closed. `folder / "name"` is a path in it.
function command.folder()
  local pipe <close> = assert(io.popen "mktemp -d")
  return setmetatable({ path = pipe:read "l" }, {
    __div = function(self, name)
      return self.path .. "/" .. name
    end,
    __close = function(self)
      os.execute("rm -rf " .. command.quote(self.path))
    end,
  })
end

-- Runs a line of shell with `stdin` as its input, and returns {code=, stdout=, stderr=}. The limit
-- on its time only turns a hang into a failure.
function command.shell(line, stdin)
  local folder <close> = command.folder()
  command.write_file(folder / "in", stdin or "")
  local _, how, code = os.execute(
    ("timeout -k 2 120 bash -c %s <%s >%s 2>%s"):format(
      command.quote(line),
      command.quote(folder / "in"),
      command.quote(folder / "out"),
      command.quote(folder / "err")
    )
  )
  return {
    code = how == "signal" and 128 + code or code,
    stdout = command.read_file(folder / "out"),
    stderr = command.read_file(folder / "err"),
  }
end

function command.run(words, stdin)
  local quoted = {}
  for index, word in ipairs(words) do
    quoted[index] = command.quote(word)
  end
  return command.shell("exec " .. table.concat(quoted, " "), stdin)
end

local function run_source(words, source)
  local folder <close> = command.folder()
  words[#words + 1] = folder / "script.lua"
  command.write_file(words[#words], 'local lull = require "lull" ' .. source)
  return command.run(words)
end

-- Runs `source`, which has the local `lull`, as script.lua under the command with these flags.
function command.script(source, ...)
  return run_source({ command.lull, ... }, source)
end

-- The same under plain lua5.4.
function command.plain_script(source)
  return run_source({ "lua5.4" }, source)
end

return command
