local core = require "spec.support.core"
local lull = require "lull"

local function new_objects()
  return {
    lull = lull,
    fn = core.nothing,
    nan = 0 / 0,
    pairs = pairs,
    ipairs = ipairs,
    queue = lull.queue(),
    ranked = lull.queue { order = "priority" },
    lock = lull.lock(),
    semaphore = lull.semaphore(1),
    event = lull.event(),
    future = lull.future(),
    generator = lull.generator(core.nothing),
  }
end

-- Runs `call` as the second line of user.lua.
local function error_of(call, objects)
  return core.raised(assert(load("\n" .. call, "=user.lua", "t", objects)))
end

-- The call, the argument to blame, and how the cause begins.
local bad_arguments = [[
lull.sleep()                         | 1 | number expected, got no value
lull.sleep "soon"                    | 1 | number expected, got string
lull.sleep(nan)                      | 1 | number expected, got NaN
lull.blocking_sleep {}               | 1 | number expected, got table
lull.blocking_sleep(nan)             | 1 | number expected, got NaN
lull.run()                           | 1 | function expected, got no value
lull.run({}, fn)                     | 1 | options are not allowed inside a task
lull.exit "now"                      | 1 | number expected, got string
lull.exit(256)                       | 1 | at most 255 expected, got 256
lull.exit(1.5)                       | 1 | number has no integer representation
lull.spawn(task)                     | 1 | function expected, got lull.Task
lull.spawn {}                        | 2 | function expected, got no value
lull.spawn({ deamon = true }, fn)    | 1 | unknown option 'deamon'
lull.spawn { fn }                    | 1 | unknown option '1'
lull.spawn({ name = 1 }, fn)         | 1 | option 'name': string expected, got number
lull.spawn({ daemon = 1 }, fn)       | 1 | option 'daemon': boolean expected
lull.group {}                        | 1 | function expected, got table
group:spawn(1)                       | 1 | function expected, got number
group:spawn({ limit = 1 }, fn)       | 1 | unknown option 'limit'
lull.timeout(fn)                     | 1 | number expected, got function
lull.timeout(nan, fn)                | 1 | number expected, got NaN
lull.timeout(1, task)                | 2 | function expected, got lull.Task
lull.shield(nil)                     | 1 | function expected, got nil
lull.defer "x"                       | 1 | function expected, got string
lull.try()                           | 1 | value expected
lull.generator {}                    | 1 | function expected, got table
lull.gather(fn, nil)                 | 2 | function or Task expected, got nil
lull.gather(future)                  | 1 | function or Task expected, got lull.Future
lull.gather({ fn }, { fn })          | 1 | function or Task expected, got table
lull.gather { fn, 5 }                | 1 | function or Task expected at index 2
lull.gather { fn, nil, fn, n = 3 }   | 1 | function or Task expected at index 2
lull.gather { first = fn }           | 1 | list expected, got a table with other keys
lull.gather { n = fn }               | 1 | list expected, got a table whose 'n' is not a length
lull.gather(lull.current())          | 1 | a task cannot wait for itself
lull.gather_settled(1)               | 1 | function or Task expected, got number
lull.race()                          | 1 | at least one job expected
lull.race {}                         | 1 | at least one job expected
lull.race(fn, queue)                 | 2 | function or Task expected, got lull.Queue
lull.as_completed "x"                | 1 | function or Task expected, got string
lull.each(nil, fn)                   | 1 | list, function, generator or Queue expected, got nil
lull.each(lock, fn) | 1 | list, function, generator or Queue expected, got lull.Lock
lull.each({ key = 1 }, fn)           | 1 | list expected, got a table with other keys
lull.each({ n = "x" }, fn)           | 1 | list expected, got a table whose 'n' is not a length
lull.each({ n = -1 }, fn)            | 1 | list expected, got a table whose 'n' is not a length
lull.each(ipairs { 1 }, fn)          | 1 | pass the list itself, without pairs or ipairs
lull.map(pairs { 1 }, fn)            | 1 | pass the list itself, without pairs or ipairs
lull.each {}                         | 2 | function expected, got nil
lull.each({}, fn, 4)                 | 3 | table expected, got number
lull.each({}, fn, { limits = 4 })    | 3 | unknown option 'limits'
lull.each({}, fn, { limit = "4" })   | 3 | option 'limit': number expected, got string
lull.map({}, fn, { limit = 0 })      | 3 | option 'limit': a positive integer expected
lull.map({}, fn, { limit = 1.5 })    | 3 | option 'limit': a positive integer expected
lull.map({}, fn, { limit = nan })    | 3 | option 'limit': a positive integer expected
lull.map(fn, {})                     | 2 | function expected, got table
lull.queue(-1)                       | 1 | at least 0 expected, got -1
lull.queue(1.5)                      | 1 | number has no integer representation
lull.queue "lifo"                    | 1 | number expected, got string
lull.queue { size = 1 }              | 1 | unknown option 'size'
lull.queue { maxsize = -1 }          | 1 | option 'maxsize': at least 0 expected
lull.queue { order = "any" }         | 1 | option 'order': 'fifo', 'lifo' or 'priority'
queue:put(nil)                       | 1 | an item cannot be nil
queue:try_put()                      | 1 | an item cannot be nil
ranked:put(1, "high")                | 2 | number expected, got string
ranked:try_put(1, nan)               | 2 | number expected, got NaN
lull.select()                        | 1 | lull.Queue expected, got no value
lull.select(queue, lock)             | 2 | lull.Queue expected, got lull.Lock; select also takes
lull.select(queue, "1")              | 2 | lull.Queue expected, got string
lull.select(queue, 0 / 0)            | 2 | number expected, got NaN
lull.select { event, put = 1 }       | 1 | lull.Queue expected, got table; to put, write
lull.select { queue, put = 1, x = 1 } | 1 | lull.Queue expected, got table; to put, write
lull.select { queue }                | 1 | lull.Queue expected, got table
lull.semaphore()                     | 1 | number expected, got no value
lull.semaphore(0)                    | 1 | at least 1 expected, got 0
]]

local methods = {
  task = "await cancel done status name traceback",
  group = "spawn cancel",
  generator = "close",
  completions = "close",
  queue = "put get try_put try_get task_done join close items",
  lock = "acquire try_acquire release locked",
  semaphore = "acquire try_acquire release",
  event = "set clear is_set wait",
  future = "resolve reject await done",
}

describe("misuse in a task is raised at the caller's line #virtual", function()
  local function error_in_task(call)
    return lull.group(function(group)
      local objects = new_objects()
      objects.group, objects.task = group, group:spawn(core.nothing)
      objects.completions, objects.file = lull.as_completed(), io.stdout
      return error_of(call, objects)
    end)
  end

  it("says when a dot and a colon are mixed up", function()
    for call, hint in pairs {
      ["queue.put(1)"] = "got number); call it with a colon",
      ["lock.acquire()"] = "got no value); call it with a colon",
      ["lull:sleep(1)"] = "got table); call it with a dot",
      ["lull.sleep(true)"] = "got boolean)",
    } do
      assert.equal(hint, error_in_task(call):match "got .*")
    end
  end)

  for call, position, cause in bad_arguments:gmatch "(.-) +| (%d) | (.-)\n" do
    it(call, function()
      local name = call:match "[.:]([%a_]+)"
      local expected = ("user.lua:2: bad argument #%d to '%s' (%s"):format(position, name, cause)
      assert.equal(expected, error_in_task(call):sub(1, #expected))
    end)
  end

  for object, names in pairs(methods) do
    for name in names:gmatch "%S+" do
      it(("%s.%s without its object"):format(object, name), function()
        for _, other in ipairs { "", "{}", "file", object == "event" and "future" or "event" } do
          local err = error_in_task(("%s.%s(%s)"):format(object, name, other))
          assert.matches(("^user.lua:2: bad argument #1 to '%s' %%(lull%%.%%a+"):format(name), err)
        end
      end)
    end
  end

  for call, message in pairs {
    ["queue:task_done()"] = "'task_done' called more times than items were put",
    ["lull.current():await()"] = "'await': a task cannot await itself",
    ["lock:release()"] = "'release': this task does not hold the lock",
  } do
    it(call, function()
      assert.equal("user.lua:2: " .. message, error_in_task(call))
    end)
  end

  it("and no job has been started or cancelled", function()
    local task = lull.spawn(core.returns_after(1, "kept"))
    core.raised(lull.gather, error, task, "not a job")
    assert.equal("kept", task:await())
  end)
end)

describe("misuse outside a task is raised at the caller's line", function()
  local objects = new_objects()
  objects.task = lull.run(lull.current)
  objects.completions = lull.run(lull.as_completed, core.nothing)

  for _, call in ipairs {
    "lull.sleep(0)",
    "lull.spawn(fn)",
    "lull.group(fn)",
    "lull.timeout(1, fn)",
    "lull.gather(fn)",
    "lull.gather_settled(fn)",
    "lull.race(fn)",
    "lull.as_completed(fn)",
    "lull.each({}, fn)",
    "lull.map({}, fn)",
    "lull.select(queue)",
    "task:await()",
    "queue:put(1)",
    "queue:get()",
    "queue:join()",
    "queue:items()()",
    "lock:acquire()",
    "semaphore:acquire()",
    "event:wait()",
    "future:await()",
  } do
    local err = error_of(call, objects)
    it(call, function()
      assert.matches(("^user.lua:2: '%s' .*outside a task"):format(call:match "[.:]([%a_]+)"), err)
    end)
  end

  local next_error = error_of("completions()", objects)
  it("completions()", function()
    assert.matches("^user.lua:2: 'as_completed' .*outside a task", next_error)
  end)

  for options, cause in pairs {
    ["virtual = true"] = "unknown option 'virtual'",
    ["virtual_time = 1"] = "option 'virtual_time': boolean expected, got number",
    ["seed = 1.5"] = "option 'seed' has no integer representation",
    ["slow = nan"] = "option 'slow': number expected, got NaN",
    ["trace = true"] = "option 'trace': string expected, got boolean",
    ["timeline = 'yes'"] = "option 'timeline': boolean expected, got string",
  } do
    local err = error_of(("lull.run({ %s }, fn)"):format(options), objects)
    it("lull.run with " .. options, function()
      assert.equal(("user.lua:2: bad argument #1 to 'run' (%s)"):format(cause), err)
    end)
  end
end)
