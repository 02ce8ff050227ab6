--- lull.explore: one function under many orders of its tasks.
local import = ...
local check = import "check"
local core = import "native.core"
local lull = import "lull"

---@param err any
---@return string
local function describe(err)
  local has_text = type(err) == "table" and type(rawget(err, "message")) == "string"
  if has_text then return err.message end
  local ok, text = pcall(tostring, err)
  return ok and text or ("(error object is a %s value)"):format(type(err))
end

--- Runs `fn` under one seed, and returns the account of its failure if it fails.
---@param seed integer
---@param fn function
---@param strict boolean?
---@return string?
local function try_seed(seed, fn, strict)
  local main
  local options = { seed = seed, virtual_time = true, strict = strict }
  local ok, err = pcall(lull.run, options, function()
    main = lull.current()
    return fn()
  end)
  if ok then return nil end
  -- The failure of any other task has been printed with its stack.
  local stack = main and main:status() == "failed" and main:traceback()
  return describe(err) .. (stack and "\n" .. stack or "")
end

---@param count integer
---@param fn function
---@param options {strict: boolean?}?
local function explore(count, fn, options)
  check.argument("explore", 1, count, "integer")
  if count < 1 then check.refuse("explore", 1, "at least one seed expected, got %d", count) end
  check.argument("explore", 2, fn, "function")
  local strict = check.options("explore", 3, options, { strict = "boolean" }).strict
  if lull.current() then
    core.misuse(
      "'explore' starts loops of its own, and so cannot be called inside a task "
        .. "(call it from plain lua5.4, or run the script with 'lull --explore N')"
    )
  end
  for seed = 1, math.floor(count) do
    local failure = try_seed(seed, fn, strict)
    if failure then
      local more = strict and ", strict = true" or ""
      local replay = ("lull.run({ seed = %d, virtual_time = true%s }, fn)"):format(seed, more)
      error(("seed %d failed: %s\nreplay it with %s"):format(seed, failure, replay), 0)
    end
  end
end

return { explore = explore }
