--- What the tags of a test, and the environment, ask of the helper for busted.
local import = ...
local search = import "native.search"

local DEFAULT_SEEDS = 100

---@class lull.BustedSettings
---@field virtual boolean
---@field simulate boolean
---@field strict boolean
---@field seeds integer? From `#explore`.
---@field timeout number? In real seconds.

local settings = {}

--- The first capture of the pattern in the innermost name that has it.
---@param names string[]
---@param pattern string
---@return string?
local function find(names, pattern)
  for _, name in ipairs(names) do
    local found = name:match(pattern)
    if found then return found end
  end
end

---@param names string[]
---@return integer?
local function read_seeds(names)
  local value = find(names, "#explore%f[^%w_-](=?[%w.+-]*)")
  if not value then return nil end
  if value:sub(1, 1) ~= "=" then return DEFAULT_SEEDS end
  local count = math.tointeger(tonumber(value:sub(2)))
  if count and count > 0 then return count end
  error(("'#explore%s' needs a count of 1 or more, as in #explore=500"):format(value), 0)
end

---@param names string[]
---@return number?
local function read_timeout(names)
  local value = find(names, "#timeout=([%w.+-]*)")
  local seconds = value and tonumber(value)
  if not value or (seconds and seconds > 0) then return seconds end
  error(("'#timeout=%s' needs a number of seconds above 0, as in #timeout=2.5"):format(value), 0)
end

--- Raises if a tag has a bad value.
---@param names string[] Of a block, and then of those around it.
---@return lull.BustedSettings
function settings.of_names(names)
  local function has(tag)
    return find(names, "#" .. tag .. "%f[^%w_-]") ~= nil
  end
  return {
    virtual = has "virtual",
    simulate = has "simulate",
    strict = has "strict",
    seeds = read_seeds(names),
    timeout = read_timeout(names),
  }
end

---@param name string
---@return string?
local function variable(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

--- The run that LULL_SEED and LULL_CHOICES ask to replay, if any. Raises if they make no sense.
---@return {seed: integer, choices: string}?
function settings.replay()
  local text, choices = variable "LULL_SEED", variable "LULL_CHOICES"
  if not text and not choices then return nil end
  if not text then error("LULL_CHOICES needs the LULL_SEED that was printed with it", 0) end
  local seed = math.tointeger(tonumber(text))
  if not seed then error(("LULL_SEED needs an integer, not '%s'"):format(text), 0) end
  if choices and not search.are_choices(choices) then
    error(("LULL_CHOICES needs a list that a failed test printed, not '%s'"):format(choices), 0)
  end
  return { seed = seed, choices = choices or "all" }
end

---@param word string
---@return string
local function quote(word)
  return word:find "^[%w+,./:=@_-]+$" and word or "'" .. word:gsub("'", [['\'']]) .. "'"
end

--- The command line of this process, changed to replay one run of the test called `name`. Its own
--- filters are left out, since busted runs every test that matches any filter.
---@param name string
---@param seed integer
---@param choices string?
---@return string
function settings.replay_command(name, seed, choices)
  local words = { "LULL_SEED=" .. seed, choices and "LULL_CHOICES=" .. choices }
  local given = type(_G.arg) == "table" and _G.arg[0] and _G.arg or { [0] = "busted" }
  local first = 0
  while given[first - 1] do
    first = first - 1
  end
  for index = first, #given do
    local word = tostring(given[index])
    local is_filter = word == "--filter"
      or given[index - 1] == "--filter"
      or word:find "^%-%-filter="
    if not is_filter then words[#words + 1] = quote(word) end
    if index == 0 then
      words[#words + 1] = quote("--filter=" .. name:gsub("[][^$()%%.*+?-]", "%%%0") .. "$")
    end
  end
  return table.concat(words, " ")
end

return settings
