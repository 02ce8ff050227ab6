-- A real terminal for specs: a tmux server on a socket of its own, whose screen can be read.
local command = require "spec.support.command"

local PATIENCE = 60 -- seconds; it only turns a hang into a failure

local Terminal = {}
Terminal.__index = Terminal

function Terminal:tmux(...)
  local words = { "tmux", "-u", "-f", "/dev/null", "-S", self.folder / "socket", ... }
  for index, word in ipairs(words) do
    words[index] = command.quote(word)
  end
  local pipe <close> = assert(io.popen(table.concat(words, " ") .. " 2>&1"))
  return pipe:read "a"
end

-- All that is on the screen or has scrolled off it, without blanks at the ends of rows.
function Terminal:screen()
  local rows = self:tmux("capture-pane", "-p", "-S", "-")
  return (rows:gsub(" +\n", "\n"):gsub("\n+$", ""))
end

-- Waits until the screen matches a pattern, and returns the screen.
function Terminal:expect(pattern)
  local deadline = os.time() + PATIENCE
  while true do
    local screen = self:screen()
    if screen:find(pattern) then return screen end
    if os.time() > deadline then error(("no %q on the screen:\n%s"):format(pattern, screen), 2) end
  end
end

function Terminal:type(text)
  local bytes = {}
  for index = 1, #text do
    bytes[index] = ("%02x"):format(text:byte(index))
  end
  self:tmux("send-keys", "-H", table.unpack(bytes))
end

-- Presses keys, by tmux's names for them: "Enter", "C-c".
function Terminal:press(...)
  self:tmux("send-keys", ...)
end

-- Types a line, and waits until `pattern` matches all that is between it and a fresh prompt.
function Terminal:enter(line, pattern)
  self:type(line .. "\r")
  return self:expect(
    line:gsub("%p", "%%%0") .. "\n" .. (pattern and pattern .. "\n" or "") .. ">+$"
  )
end

-- What ran on the terminal may still write to the folder as it is hung up on.
function Terminal:__close()
  local session = tonumber(self:tmux("display-message", "-p", "#{pane_pid}"))
  self:tmux "kill-server"
  if session then command.shell(("while pgrep -s %d -r R,S,D; do :; done"):format(session)) end
  local _ <close> = self.folder
end

-- Runs a line of shell on a terminal of 80 columns, with XDG_STATE_HOME and HOME in its `folder`.
-- When the line ends, the screen shows "[exit N, modes kept]", or "changed".
return function(line)
  local self = setmetatable({ folder = command.folder() }, Terminal)
  local script = [[
    export HOME=%s
    export XDG_STATE_HOME=$HOME/state
    trap : INT
    modes=$(stty -g)
    %s
    status=$?
    [ "$modes" = "$(stty -g)" ] && modes=kept || modes=changed
    echo "[exit $status, modes $modes]"
    read -r -t 120
  ]]
  command.write_file(self.folder / "run", script:format(command.quote(self.folder.path), line))
  assert(self:tmux("new-session", "-d", "-x", 80, "-y", 50, "bash", self.folder / "run") == "")
  return self
end
