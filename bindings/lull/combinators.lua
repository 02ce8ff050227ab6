--- gather, gather_settled, race and as_completed. Each owns its jobs through a join set.
local import = ...
local check = import "check"
local core = import "native.core"
local lull = import "lull"

local outcome, is_callable = core.outcome, core.is_callable

local combinators = {}

---@param job any
---@return boolean
local function is_task(job)
  return getmetatable(job) == "lull.Task"
end

--- Returns the jobs as a new list, and whether they were given as one.
---@param name string
---@param ... any
---@return lull.Job[] jobs
---@return boolean is_list
local function check_jobs(name, ...)
  local given = table.pack(...)
  local is_list = given.n == 1 and type(given[1]) == "table" and not is_callable(given[1])
  if is_list then given = given[1] end
  local jobs, this_task = {}, lull.current()
  for index = 1, check.list(name, 1, given) do
    local job, position = given[index], is_list and 1 or index
    if not (is_callable(job) or is_task(job)) then
      local where = is_list and " at index " .. index or ""
      local found = check.type_name(job)
      check.refuse(name, position, "function or Task expected%s, got %s", where, found)
    end
    if job == this_task then check.refuse(name, position, "a task cannot wait for itself") end
    jobs[index] = job
  end
  core.check_can_wait(name)
  return jobs, is_list
end

local Owner = {}

function Owner:__close()
  self.set:stop()
end

--- Runs the jobs until all have ended, and returns what `collect` makes of them.
---@param group lull.Group
---@param jobs any[]
---@param policy string
---@param collect fun(tasks: lull.Task[], set: any): ...
---@return any ...
local function run_in_group(group, jobs, policy, collect)
  for index, job in ipairs(jobs) do
    if not is_task(job) then jobs[index] = group:spawn(job) end
  end
  local set <close> = core.join_set(jobs, policy)
  local _ <close> = setmetatable({ set = set }, Owner)
  set:wait()
  return collect(jobs, set)
end

---@param tasks lull.Task[]
---@param set any
---@return any[]
local function collect_values(tasks, set)
  local values = table.move(tasks, 1, #tasks, 1, { n = #tasks })
  for nth = 1, #tasks do
    local index = set:ended(nth)
    values[index] = outcome(tasks[index])
  end
  return values
end

---@param tasks lull.Task[]
---@return lull.Settled[]
local function collect_settled(tasks)
  local settled = { n = #tasks }
  for index, task in ipairs(tasks) do
    local ok, value = pcall(outcome, task)
    settled[index] = ok and { ok = true, value = value } or { ok = false, error = value }
  end
  return settled
end

---@param tasks lull.Task[]
---@param set any
---@return integer index
---@return any ...
local function collect_first(tasks, set)
  local index = set:ended(1)
  return index, outcome(tasks[index])
end

---@param ... lull.Job|lull.Job[]
---@return any ...
function combinators.gather(...)
  local jobs, is_list = check_jobs("gather", ...)
  local values = core.job_group(run_in_group, jobs, "failure", collect_values)
  if is_list then return values end
  return table.unpack(values, 1, values.n)
end

---@param ... lull.Job|lull.Job[]
---@return lull.Settled[]
function combinators.gather_settled(...)
  return core.job_group(run_in_group, check_jobs("gather_settled", ...), "none", collect_settled)
end

---@param ... lull.Job|lull.Job[]
---@return integer index
---@return any ...
function combinators.race(...)
  local jobs = check_jobs("race", ...)
  if #jobs == 0 then check.refuse("race", 1, "at least one job expected") end
  return core.job_group(run_in_group, jobs, "any", collect_first)
end

local Completions = { __name = "lull.Completions", __index = {} }

--- Several tasks may share the iterator: each job goes to one of them.
---@return integer? index
---@return any value
function Completions:__call()
  if self.set:is_spent() then return nil end
  core.check_can_wait "as_completed"
  local index, task = self.set:take()
  if not index then return nil end
  return index, (outcome(task))
end

---@param err any
function Completions:__close(err)
  self.set:stop()
  self.set:settle(err)
end

function Completions.__index:close()
  if getmetatable(self) ~= Completions then
    check.refuse("close", 1, "lull.Completions expected, got %s", check.type_name(self))
  end
  Completions.__close(self, nil)
end

---@param ... lull.Job|lull.Job[]
---@return lull.Completions
function combinators.as_completed(...)
  local tasks = check_jobs("as_completed", ...)
  for index, job in ipairs(tasks) do
    if not is_task(job) then tasks[index] = lull.spawn(job) end
  end
  return setmetatable({ set = core.completions(tasks) }, Completions)
end

return combinators
