--- lull.fs: the native calls, and what only combines them.
local import = ...
local check = import "check"
local core = import "native.core"
local lull = import "lull"
local native = import "native.fs"

local fs = { stat = native.stat, rename = native.rename, watch = native.watch }

local FIFO_RETRY_SECONDS = 0.02

-- How many of a folder's entries are gone through before the other tasks have a turn.
local ENTRIES_PER_TURN = 2048

local function has_type(path, expected)
  local status = native.stat(path)
  return status ~= nil and status.type == expected
end

--- Makes a call that opens `path`. A FIFO cannot be opened for writing until it has a reader, and
--- the only other way to wait for one would hold a thread.
local function opening(call, path, argument)
  while true do
    local result, message, code = call(path, argument)
    if code ~= "ENXIO" or not has_type(path, "fifo") then return result, message, code end
    lull.sleep(FIFO_RETRY_SECONDS)
  end
end

function fs.open(path, mode)
  local stream, message, code = opening(native.open, path, mode)
  if not stream then return nil, message, code end
  return stream
end

local write = native.Stream.write

function native.Stream:sync()
  if check.type_name(self) ~= "lull.Stream" then return native.sync(self) end -- which refuses it
  -- An empty write waits for the earlier ones, and reports any that was lost.
  local flushed, message, code = write(self, "")
  if not flushed then return nil, message, code end
  return native.sync(self)
end

-- For a pipe, terminal or device, the native `read`, `write` and `append` only open a Stream.

function fs.read(path)
  local result, message, code = native.read(path)
  if not result then return nil, message, code end
  if type(result) == "string" then return result end
  local stream <close> = result
  return stream:read_all()
end

-- A lock for each pipe or device that is being written to, so that records are not mixed.
local write_locks = setmetatable({}, { __mode = "v" })

local function finish_writing(data, result, detail, code)
  if not result then return nil, detail, code end
  if result == true then return true end
  local stream <close>, identity = result, detail
  local lock = write_locks[identity] or lull.lock { name = "lull.fs output" }
  write_locks[identity] = lock
  local _ <close> = lock:acquire()
  return stream:write(data)
end

function fs.write(path, data)
  return finish_writing(data, opening(native.write, path, data))
end

function fs.append(path, data)
  return finish_writing(data, opening(native.append, path, data))
end

-- The native `list` gives one string, with the name and the type of each entry.
local ENTRY = "zz"

local function list(path)
  local listing, message, code = native.list(path)
  if not listing then return nil, message, code end
  local names, position = {}, 1
  while position <= #listing do
    local name, _, after = string.unpack(ENTRY, listing, position)
    names[#names + 1], position = name, after
    if #names % ENTRIES_PER_TURN == 0 then lull.sleep(0) end
  end
  return names
end

fs.list = list

local function begin_folder(path, listing)
  local prefix = string.find(path, "/$") and path or path .. "/"
  return { prefix = prefix, listing = listing, position = 1 }
end

function fs.walk(root)
  local listing, message, code = native.walk(root, true)
  if not listing then return nil, message, code end
  local folders, given = { begin_folder(root, listing) }, 0
  local unread -- the folder that was given last; it is read when its entries are wanted
  local lock = lull.lock { name = "fs.walk" }

  local function enter_unread()
    local _ <close> = lock:acquire()
    local path = unread
    if not path then return end
    local entries, problem, why = native.walk(path, false)
    unread = nil
    if entries then
      folders[#folders + 1] = begin_folder(path, entries)
    elseif why ~= "ENOENT" and why ~= "ENOTDIR" then -- it may have gone since it was given
      core.misuse(problem)
    end
  end

  return function()
    given = given + 1
    if given % ENTRIES_PER_TURN == 0 then lull.sleep(0) end
    if unread then enter_unread() end
    while #folders > 0 do
      local folder = folders[#folders]
      if folder.position <= #folder.listing then
        local name, kind, after = string.unpack(ENTRY, folder.listing, folder.position)
        local path = folder.prefix .. name
        folder.position, unread = after, kind == "directory" and path or nil
        return path, kind
      end
      folders[#folders] = nil
    end
  end
end

--- Makes a folder, or is content with the one that is there.
local function ensure_folder(path)
  local made, message, code = native.mkdir(path)
  if made or code == "EEXIST" and has_type(path, "directory") then return true end
  return nil, message, code
end

local function ensure_with_parents(path)
  local made, message, code = ensure_folder(path)
  if made then return true end
  local parent = code == "ENOENT" and tostring(path):match "^(.*[^/])/+[^/]+/*$"
  if not parent then return nil, message, code end
  made, message, code = ensure_with_parents(parent)
  if not made then return nil, message, code end
  return ensure_folder(path)
end

function fs.mkdir(path, options)
  options = check.options("mkdir", 2, options, { parents = "boolean" })
  return (options.parents and ensure_with_parents or native.mkdir)(path)
end

--- Only a real folder can refuse for not being empty, so no link is followed.
local function remove_tree(path)
  local removed, message, code = native.remove(path)
  if removed then return true end
  if code ~= "ENOTEMPTY" or ("/" .. path):find "/%.%./*$" then return nil, message, code end
  local names
  names, message, code = list(path)
  if not names then return nil, message, code end
  for _, name in ipairs(names) do
    removed, message, code = remove_tree(path .. "/" .. name)
    if not removed and code ~= "ENOENT" then return nil, message, code end
  end
  return native.remove(path)
end

function fs.remove(path, options)
  options = check.options("remove", 2, options, { recursive = "boolean" })
  return (options.recursive and remove_tree or native.remove)(path)
end

local TempDir = { __name = "lull.TempDir", __index = {} }

-- The path of each that has not been removed. The script may change the `path` field.
local temporary_paths = setmetatable({}, { __mode = "k" })

function TempDir.__index:close()
  if getmetatable(self) ~= TempDir then
    core.misuse "bad self to 'close' (lull.TempDir expected; call it with a colon)"
  end
  if not temporary_paths[self] then return true end
  local removed, message, code = lull.shield(remove_tree, temporary_paths[self])
  if not removed and code ~= "ENOENT" then return nil, message, code end
  temporary_paths[self] = nil
  return true
end

--- A failure to remove it does not take the place of an error that is already on its way.
function TempDir:__close(unwinding)
  local removed, message = self:close()
  if not removed and unwinding == nil then core.misuse(message) end
end

--- The call is shielded, since a cancellation in its middle would leave a folder that nobody has.
function fs.temp_dir()
  lull.sleep(0)
  local parent = string.match(os.getenv "TMPDIR" or "", "^(.*[^/])/*$") or "/tmp"
  local path, message, code = lull.shield(native.temp_dir, parent .. "/lull-XXXXXX")
  if not path then return nil, message, code end
  local folder = setmetatable({ path = path }, TempDir)
  temporary_paths[folder] = path
  return folder
end

-- The standard streams are opened on first use: each takes a descriptor.
local descriptors = { stdin = 0, stdout = 1, stderr = 2 }

return setmetatable(fs, {
  __index = function(_, name)
    if not descriptors[name] then return nil end
    fs[name] = assert(native.standard(name, descriptors[name]))
    return fs[name]
  end,
})
