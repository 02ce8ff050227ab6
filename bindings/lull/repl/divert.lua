--- Sends what a console's line prints to that console. The standard functions are replaced before
--- the script starts, so the program's own functions obey too when a line calls them. For any other
--- task they are Lua's own.
local import = ...
local check = import "check"
local fs = import "fs"
local default_output, stdout, stderr = io.output, io.stdout, io.stderr

local STREAMS = { [stdout] = "out", [stderr] = "err" }

---@param ... any
---@return string
local function format_printed(...)
  local texts = table.pack(...)
  for index = 1, texts.n do
    texts[index] = tostring(texts[index])
  end
  return table.concat(texts, "\t") .. "\n"
end

---@param ... any
---@return string
local function format_written(...)
  local texts = { ... }
  for index = 1, select("#", ...) do
    check.argument("write", index, texts[index], "string or number")
    if math.type(texts[index]) == "float" then texts[index] = ("%.14g"):format(texts[index]) end
  end
  return table.concat(texts)
end

--- A stream's `write` may wait, so its stand-in is in Lua.
---@param methods table<string, function>
---@param find_write fun(): repl.Write?
local function divert_streams(methods, find_write)
  local original = methods.write
  function methods.write(stream, ...)
    local kind = stream == rawget(fs, "stdout") and "out"
      or stream == rawget(fs, "stderr") and "err"
    local write = stream and kind and find_write()
    if not write then return original(stream, ...) end
    write(kind --[[@as string]], format_written(...))
    return true
  end
end

---@param native repl.ConsoleNative
---@param find_write fun(): repl.Write? Gives that of the running task's console, if it has one.
return function(native, find_write)
  divert_streams(native.stream_methods, find_write)

  _G.print = native.divertible(_G.print, function()
    local write = find_write()
    return write and function(...)
      write("out", format_printed(...))
    end
  end)

  _G.io.write = native.divertible(_G.io.write, function()
    local write = find_write()
    local file = write and default_output()
    return write
      and STREAMS[file]
      and function(...)
        write(STREAMS[file], format_written(...))
        return file
      end
  end)

  local methods = debug.getmetatable(stdout).__index
  methods.write = native.divertible(methods.write, function(file)
    local write = STREAMS[file] and find_write()
    return write
      and function(_, ...)
        write(STREAMS[file], format_written(...))
        return file
      end
  end)
end
