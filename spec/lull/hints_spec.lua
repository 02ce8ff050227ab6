local lull = require "lull"

local function compile(code)
  return assert(load("local lull = ... " .. code, "=app"))
end

local function problem_of(code)
  local succeeded, problem = pcall(compile(code), lull)
  assert.is_false(succeeded, code)
  return problem
end

describe("a call that lull does not have", function()
  it("says what to write", function()
    assert.equal(
      "app:1: attempt to call a nil value (field 'create_task'); write lull.spawn(fn, ...)",
      problem_of "lull.create_task(print)"
    )
    for name, advice in pairs {
      wait = "lull.gather",
      wait_for = "lull.timeout",
      Queue = "lull.queue",
      TaskGroup = "lull.group",
      setInterval = "lull.every",
      allSettled = "lull.gather_settled",
    } do
      assert.matches("; write .*" .. advice, problem_of(("lull.%s()"):format(name)))
    end
  end)

  local constants = ("."):rep(300):gsub("()%.", "_ = 'text %1', %1.5, 1 << 40 ")
  for name, code in pairs {
    ["as a tail call"] = "return lull.wait { 1, 2 }",
    ["with a colon"] = "lull:wait()",
    ["through an upvalue"] = "local function f() lull.wait() end f()",
    ["by a computed name"] = "local name = 'wait' lull[name]()",
    ["with arguments that branch"] = "print(lull.wait(math.pi > 3 and 1 or 2, function() end))",
    ["after a test on another line"] = "local _ = lull.wait\nlull.wait()",
    ["far into a long function"] = "local _ " .. constants .. ("\n"):rep(300) .. "lull.wait()",
  } do
    it("says so " .. name, function()
      assert.matches("^app:%d+: .*; write", problem_of(code))
    end)
  end

  it("says so in code with no lines", function()
    local stripped = load(string.dump(compile "lull.wait()", true))
    assert.matches("; write", select(2, pcall(stripped, lull)))
  end)

  it("is Lua's own error if there is no advice", function()
    assert.equal("app:1: attempt to call a nil value (field 'foo')", problem_of "lull.foo()")
  end)
end)

describe("a method that an object does not have", function()
  for code, advice in pairs {
    ["lull.future():result()"] = "(method 'result'); write :await()",
    ["lull.future():set_result(1)"] = "(method 'set_result'); write :resolve()",
    ["lull.queue():put_nowait(1)"] = "(method 'put_nowait'); write :try_put()",
    ["lull.queue():receive()"] = "(method 'receive'); write :get()",
    ["lull.lock():unlock()"] = "(method 'unlock'); write :release()",
    ["lull.run(function() lull.spawn(type, 1):join() end)"] = "(method 'join'); write :await()",
    ["lull.run(lull.group, function(g) g:go() end)"] = "(method 'go'); write :spawn()",
    ["lull.event():put_nowait(1)"] = "(method 'put_nowait')",
  } do
    it("names the object's own, if there is one, in: " .. code, function()
      assert.equal("app:1: attempt to call a nil value " .. advice, problem_of(code))
    end)
  end

  it("is nil for a program that tests for it", function()
    assert.is_nil(compile "local q = lull.queue() return q.push and q:push(1) or q[1]"(lull))
  end)
end)

describe("a field that lull does not have", function()
  for _, code in ipairs {
    "return lull.wait",
    "if lull.wait then return lull.wait() end",
    "return lull.wait and lull.wait()",
    "return (lull.wait or next) {}",
    "local wait = lull.wait return wait and wait()",
    "do local _ = lull.wait end os.time()",
    "return select(1, lull.wait)",
    "local other, name = { wait = next }, 'wait' return lull[name] or other.wait {}",
    "local name = 'wait' return lull[name] or lull[1] or lull[true]",
    "return setmetatable({}, { __index = lull }).wait",
    "return select(2, pcall(string.gsub, 'wait', '.+', lull)) ~= 'wait' or nil",
  } do
    it("is nil in: " .. code, function()
      assert.is_nil((compile(code)(lull)))
    end)
  end

  it("is not listed, and can be added", function()
    for name in pairs(lull) do
      assert.are_not.equal("wait", name)
    end
    assert.equal(
      5,
      compile "lull.wait = math.abs local n = lull.wait(-5) lull.wait = nil return n"(lull)
    )
  end)
end)
