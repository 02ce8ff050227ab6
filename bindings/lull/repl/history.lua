--- The history file: UTF-8 text with one line for each line typed, oldest first. Entries are
--- appended as they are typed, so sessions side by side lose nothing of one another's.
---
--- A pasted block is one entry of several lines, and each line after its first begins with a form
--- feed. No typed line does, since that key clears the screen, so nothing else needs an escape.
local open, stderr = io.open, io.stderr

--- A file that has grown to twice this many entries is cut back when a session starts.
local KEPT_ENTRIES = 1000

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
local function read_entries(path)
  local file <close> = open(path, "rb")
  local text = file and file:read "a" or ""
  -- Once each line ends in LF, a CR is free to stand for the line breaks inside an entry.
  text = text:gsub("^\u{FEFF}", ""):gsub("\r\n?", "\n"):gsub("\n\f", "\r")
  local entries = {}
  for entry in text:gmatch "[^\n]+" do
    if utf8.len(entry) then entries[#entries + 1] = entry:gsub("\r", "\n") end
  end
  return entries
end

---@param entry string
---@return string
local function encode(entry)
  return entry:gsub("^\f+", ""):gsub("\n", "\n\f") .. "\n"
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
---@param entries string[]
---@return string[]
local function cut_back(path, entries)
  if #entries < 2 * KEPT_ENTRIES then return entries end
  local kept, texts = table.move(entries, #entries - KEPT_ENTRIES + 1, #entries, 1, {}), {}
  for index = 1, #kept do
    texts[index] = encode(kept[index])
  end
  local fresh = path .. ".new"
  if not (write(fresh, "wb", table.concat(texts)) and os.rename(fresh, path)) then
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

--- Returns the entries of earlier sessions, and a function that records one more.
---@param make_folder fun(path: string)
---@return string[]
---@return fun(entry: string)
function history.open(make_folder)
  local folder = find_folder()
  if not folder then
    return {}, function() end
  end
  local path, warned = folder .. "/history", false
  for after in path:gmatch "[^/]()/" do
    make_folder(path:sub(1, after - 1))
  end
  local function record(entry)
    local written, message =
      write(path, "ab", (is_unterminated(path) and "\n" or "") .. encode(entry))
    if written or warned then return end
    warned = true
    stderr:write("lull: cannot keep the history: ", message, "\n")
  end
  return cut_back(path, read_entries(path)), record
end

return history
