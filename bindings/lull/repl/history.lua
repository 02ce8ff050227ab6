--- The history file: UTF-8 text with one line for each line typed, oldest first. Lines are appended
--- as they are typed, so sessions side by side lose nothing of one another's.
local open, stderr = io.open, io.stderr

--- A file that has grown to twice this many lines is cut back when a session starts.
local KEPT_LINES = 1000

local history = {}

---@return string?
local function find_folder()
  local state, home = os.getenv "XDG_STATE_HOME", os.getenv "HOME"
  if state and state:find "^/" then return state .. "/lull" end
  if home and home ~= "" then return home .. "/.local/state/lull" end
  return nil
end

---@param path string
---@return string[]
local function read_lines(path)
  local file <close> = open(path, "rb")
  local text = file and file:read "a" or ""
  local lines = {}
  for line in text:gsub("^\u{FEFF}", ""):gmatch "[^\r\n]+" do
    if utf8.len(line) then lines[#lines + 1] = line end
  end
  return lines
end

---@param path string
---@param mode openmode
---@param text string
---@return boolean? written
---@return string? message
local function write(path, mode, text)
  local file, message = open(path, mode)
  if not file then return nil, message end
  local written, write_message = file:write(text)
  local closed, close_message = file:close()
  if written and closed then return true end
  return nil, path .. ": " .. (write_message or close_message)
end

---@param path string
---@param lines string[]
---@return string[]
local function cut_back(path, lines)
  if #lines < 2 * KEPT_LINES then return lines end
  local kept = table.move(lines, #lines - KEPT_LINES + 1, #lines, 1, {})
  local fresh = path .. ".new"
  if not (write(fresh, "wb", table.concat(kept, "\n") .. "\n") and os.rename(fresh, path)) then
    os.remove(fresh)
  end
  return kept
end

--- Whether a line appended to the file would run on from its last one.
---@param path string
---@return boolean
local function is_unterminated(path)
  local file <close> = open(path, "rb")
  return file ~= nil and file:seek("end", -1) ~= nil and file:read(1) ~= "\n"
end

--- Returns the lines of earlier sessions, and a function that records one more.
---@param make_folder fun(path: string)
---@return string[]
---@return fun(line: string)
function history.open(make_folder)
  local folder = find_folder()
  if not folder then
    return {}, function() end
  end
  local path, warned = folder .. "/history", false
  for after in path:gmatch "[^/]()/" do
    make_folder(path:sub(1, after - 1))
  end
  local function record(line)
    local written, message =
      write(path, "ab", (is_unterminated(path) and "\n" or "") .. line .. "\n")
    if written or warned then return end
    warned = true
    stderr:write("lull: cannot keep the history: ", message, "\n")
  end
  return cut_back(path, read_lines(path)), record
end

return history
