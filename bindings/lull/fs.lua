--- lull.fs: the native calls, and what only combines them.
local import = ...
local check = import "check"
local lull = import "lull"
local native = import "native.fs"

local fs = { stat = native.stat, list = native.list, rename = native.rename }

local FIFO_RETRY_SECONDS = 0.02

local function has_type(path, expected)
  local status = native.stat(path)
  return status ~= nil and status.type == expected
end

--- Makes a call that opens `path`. A FIFO cannot be opened for writing until it has a reader, and
--- the only other way to wait for one would hold a thread.
local function opening(call, path, argument)
  while true do
    local result, message, code = call(path, argument)
    if result then return result end
    if code ~= "ENXIO" or not has_type(path, "fifo") then return nil, message, code end
    lull.sleep(FIFO_RETRY_SECONDS)
  end
end

function fs.open(path, mode)
  return opening(native.open, path, mode)
end

-- For a pipe, terminal or device, the native `read`, `write` and `append` only open a Stream.

function fs.read(path)
  local result, message, code = native.read(path)
  if not result then return nil, message, code end
  if type(result) == "string" then return result end
  local stream <close> = result
  return stream:read_all()
end

local function finish_writing(data, result, message, code)
  if not result then return nil, message, code end
  if result == true then return true end
  local stream <close> = result
  return stream:write(data)
end

function fs.write(path, data)
  return finish_writing(data, opening(native.write, path, data))
end

function fs.append(path, data)
  return finish_writing(data, opening(native.append, path, data))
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
  names, message, code = native.list(path)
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

-- The standard streams are opened on first use: each takes a descriptor.
local descriptors = { stdin = 0, stdout = 1, stderr = 2 }

return setmetatable(fs, {
  __index = function(_, name)
    if not descriptors[name] then return nil end
    fs[name] = assert(native.standard(name, descriptors[name]))
    return fs[name]
  end,
})
