--- What `ca`, `cert` and `key` mean, for lull.net and lull.http alike: reads the files and gives
--- the context that connections share. The files are read at every call, so a change counts at
--- once, and they are parsed again only if they have changed. No failure is remembered.
local import = ...
local fs = import "fs"
local lull = import "lull"
local native = import "native.tls"

local trust = {}

--- How many contexts are kept for reuse.
local MOST_KEPT = 32

local EXPECTED = {
  ca = "certificates in PEM form",
  cert = "a certificate in PEM form",
  key = "the certificate's key, in PEM form and with no passphrase",
}

--- The failures which say that the system has no file of authorities. Its folders may have some.
local MEANS_ABSENT = { ENOENT = true, ENOTDIR = true, EISDIR = true, EACCES = true }

--- lull.TlsOptions, and what only lull's own modules may give.
---@class lull.private.TrustOptions: lull.TlsOptions
---@field cert_pem? string The text, in place of the file `cert`.
---@field key_pem? string The text, in place of the file `key`.
---@field folders? string Of authorities under hashed names, with colons between them.

--- What a context is made from. `ca`, `cert` and `key` are texts here.
---@class lull.private.TlsSource
---@field ca? string
---@field cert? string
---@field key? string
---@field folders? string
---@field is_system? boolean
---@field names table<string, string> Where each text came from.

---@param name string
---@return string?
local function variable(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

--- A simulation reads without a thread, whose speed would decide the order of its tasks.
---@param path string
---@return string? text, string? message, string? code
local function read(path)
  local file <close> = import("native.sim").serial() and io.open(path, "rb") or nil
  local text = file and file:read "a"
  if text then return text end
  return fs.read(path)
end

--- OpenSSL's own file is large and seldom changes, so it is read only once.
local default_file_text

---@param source lull.private.TlsSource
---@return true? done, string? message, string? code
local function read_system(source)
  local default_file, default_folder, code = native.system_paths()
  if not default_file then return nil, default_folder, code end
  local path = variable "SSL_CERT_FILE" or default_file
  local text = path == default_file and default_file_text or nil
  if not text then
    local message
    text, message, code = read(path)
    if not text and not MEANS_ABSENT[code] then return nil, message, code end
  end
  if path == default_file then default_file_text = text end
  source.ca, source.names.ca, source.is_system = text, path, true
  source.folders = variable "SSL_CERT_DIR" or default_folder
  return true
end

---@param options lull.private.TrustOptions
---@return lull.private.TlsSource? source, string? message, string? code
local function read_files(options)
  local source = { cert = options.cert_pem, key = options.key_pem, folders = options.folders }
  source.names = { ca = options.ca, cert = options.cert, key = options.key or options.cert }
  for _, part in ipairs { "ca", "cert", "key" } do
    if options[part] then
      local text, message, code = read(options[part])
      if not text then return nil, message, code end
      source[part] = text
    end
  end
  source.key = source.key or source.cert
  return source
end

---@param source lull.private.TlsSource
---@return userdata? context, string? message, string? code
local function parse(source)
  local context, message, code, part =
    native.parse(source.ca, source.cert, source.key, source.folders)
  if part == "ca" and source.is_system then -- as in OpenSSL, a bad file leaves the folders
    context, message, code, part = native.parse(nil, source.cert, source.key, source.folders)
  end
  if not part then return context, message, code end
  local name = source.names[part] or ("option '%s'"):format(part)
  return nil, ("%s: expected %s (%s)"):format(name, EXPECTED[part], message), code
end

---@class lull.private.KeptContext
---@field lock lull.Lock So that a burst of calls parses once.
---@field used integer
---@field source? lull.private.TlsSource
---@field context? userdata

---@type table<string, lull.private.KeptContext>
local kept = {}
local kept_count, uses = 0, 0

local function forget_oldest()
  local oldest, least = "", math.huge
  for name, entry in pairs(kept) do
    if entry.used < least then
      oldest, least = name, entry.used
    end
  end
  kept[oldest], kept_count = nil, kept_count - 1
end

---@param source lull.private.TlsSource
---@return lull.private.KeptContext
local function entry_for(source)
  local names = source.names
  local name = table.concat({
    names.ca or "",
    names.cert or source.cert or "",
    names.key or "",
    source.folders or "",
  }, "\0")
  if not kept[name] then
    if kept_count == MOST_KEPT then forget_oldest() end
    kept[name], kept_count =
      { lock = lull.lock { name = "certificates" }, used = 0 }, kept_count + 1
  end
  uses = uses + 1
  kept[name].used = uses
  return kept[name]
end

---@param entry lull.private.KeptContext
---@param source lull.private.TlsSource
---@return boolean
local function is_current(entry, source)
  local old = entry.source
  return old ~= nil and old.ca == source.ca and old.cert == source.cert and old.key == source.key
end

--- The same object for as long as the files are the same.
---@param options lull.private.TrustOptions
---@param defaults_to_system boolean Whether it trusts the system's authorities if it is given none.
---@return userdata? context, string? message, string? code
function trust.context(options, defaults_to_system)
  local source, message, code = read_files(options)
  if not source then return nil, message, code end
  if defaults_to_system and not (options.ca or options.folders) then
    local done, why, why_code = read_system(source)
    if not done then return nil, why, why_code end
  end
  local entry = entry_for(source)
  if is_current(entry, source) then return entry.context end
  local _ <close> = entry.lock:acquire()
  if not is_current(entry, source) then
    local context, why, why_code = parse(source)
    if not context then return nil, why, why_code end
    entry.source, entry.context = source, context
  end
  return entry.context
end

return trust
