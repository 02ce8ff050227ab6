--- lull.explore: one function under many orders of its tasks.
local import = ...
local check = import "check"
local core = import "native.core"
local lull = import "lull"
local search = import "native.search"

---@param err any
---@return string
local function describe(err)
  local has_text = type(err) == "table" and type(rawget(err, "message")) == "string"
  if has_text then return err.message end
  local ok, text = pcall(tostring, err)
  return ok and text or ("(error object is a %s value)"):format(type(err))
end

--- Runs `fn` once. If it fails, returns its error as text, and the stack that goes with that.
---@param options lull.RunOptions
---@param fn function
---@return string? message
---@return string? stack
local function try(options, fn)
  local main
  local ok, err = pcall(lull.run, options, function()
    main = lull.current()
    return fn()
  end)
  if ok then return nil end
  -- The failure of any other task has been printed with its stack.
  return describe(err), main and main:status() == "failed" and main:traceback() or nil
end

---@param options lull.RunOptions
---@return string
local function describe_call(options)
  local fields = { ("seed = %d"):format(options.seed), "virtual_time = true" }
  if options.simulate then fields[2] = "simulate = true" end
  if options.strict then fields[#fields + 1] = "strict = true" end
  if options.choices then fields[#fields + 1] = ("choices = %q"):format(options.choices) end
  return ("lull.run({ %s }, fn)"):format(table.concat(fields, ", "))
end

--- Shrinks the run that has failed under `options`, and raises the account of it.
---@param options lull.RunOptions
---@param fn function
---@param message string
---@param stack string?
local function raise_failure(options, fn, message, stack)
  local story, shrunk = search.shrink(function(choices)
    options.choices = choices
    return (try(options, fn))
  end)
  options.choices = shrunk or options.choices
  local lines = { ("seed %d failed: %s"):format(options.seed, message) }
  lines[#lines + 1] = stack
  lines[#lines + 1] = story
  lines[#lines + 1] = "replay it with " .. describe_call(options)
  error(table.concat(lines, "\n"), 0)
end

---@param count integer
---@param fn function
---@param options {strict: boolean?, simulate: boolean?}?
local function explore(count, fn, options)
  check.argument("explore", 1, count, "integer")
  if count < 1 then check.refuse("explore", 1, "at least one seed expected, got %d", count) end
  check.argument("explore", 2, fn, "function")
  local given = check.options("explore", 3, options, { strict = "boolean", simulate = "boolean" })
  if lull.current() then
    core.misuse(
      "'explore' starts loops of its own, and so cannot be called inside a task "
        .. "(call it from plain lua5.4, or run the script with 'lull --explore N')"
    )
  end
  for seed = 1, math.floor(count) do
    local run =
      { seed = seed, virtual_time = true, strict = given.strict, simulate = given.simulate }
    if not given.simulate and search.goes_beyond_shuffle(seed) then run.choices = "all" end
    local message, stack = try(run, fn)
    if message then raise_failure(run, fn, message, stack) end
  end
end

return { explore = explore }
