-- How a call of I/O must end: with a failure, a refusal or a cancellation.
local assert = require "luassert"
local lull = require "lull"

local calls = {}

-- Waits for something that no event announces. The limit only turns a hang into a failure.
function calls.eventually(condition)
  lull.timeout(60, function()
    while not condition() do
      lull.sleep(0.005)
    end
  end)
end

-- Checks that a call gave `nil, message, code` with a message that holds `subject`.
function calls.fails(code, subject, result, message, given_code)
  assert.is_nil(result)
  assert.equal(code, given_code, message)
  assert.matches(subject, message, 1, true)
end

-- Checks that `fn(...)` raises a message that holds `text`, at a line of a spec.
function calls.refuses(text, fn, ...)
  local succeeded, problem = pcall(function(...)
    return (fn(...))
  end, ...)
  assert.is_false(succeeded)
  assert.matches(text, problem, 1, true)
  assert.matches("^[%./]*spec/[%w_/]+%.lua:%d+:", problem)
end

-- Runs `fn(...)` in a task, cancels it once it waits and `is_ready()`, and checks how it ends.
function calls.cancel_when(is_ready, fn, ...)
  local task = lull.spawn(fn, ...)
  lull.sleep(0)
  calls.eventually(is_ready)
  task:cancel()
  local _, problem = pcall(task.await, task)
  assert.equal("cancelled", lull.kind(problem), tostring(problem))
end

-- The same, right in its first wait: before the loop can learn of any answer.
function calls.cancel(fn, ...)
  local _, problem = pcall(lull.group, function(group, ...)
    local task = group:spawn(fn, ...)
    group:spawn(task.cancel, task)
    task:await()
  end, ...)
  assert.equal("cancelled", lull.kind(problem), tostring(problem))
end

return calls
