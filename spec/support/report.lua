-- Runs a script in virtual time from its own folder, so that reports name it "app.lua" and are the
-- same on every run. `prefix` is shell that goes before the command, such as "COLUMNS=60".
local command = require "spec.support.command"

return function(source, flags, prefix)
  local folder <close> = command.folder()
  command.write_file(folder / "app.lua", 'local lull = require "lull" ' .. source)
  local line = 'lull=$(realpath %s) && cd %s && %s "$lull" --virtual-time --slow 0 %s app.lua'
  return command.shell(
    line:format(command.quote(command.lull), command.quote(folder.path), prefix or "", flags or "")
  )
end
