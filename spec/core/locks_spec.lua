local core = require "spec.support.core"
local lull = require "lull"

local raised, kind_raised = core.raised, core.kind_raised

local function hold(permits, note, name)
  local _ <close> = permits:acquire()
  note(name)
  lull.sleep(1)
end

for name, make in pairs {
  ["a lock"] = lull.lock,
  ["a semaphore of one"] = function()
    return lull.semaphore(1)
  end,
} do
  describe(name .. " #virtual", function()
    it("has one holder, in arrival order, and one that comes back goes last", function()
      local permits, note, notes = make(), core.journal()
      lull.each({ "a", "b", "c" }, function(holder)
        hold(permits, note, holder)
        hold(permits, note, holder)
      end)
      assert.equal("a@0 b@1 c@2 a@3 b@4 c@5", notes())
    end)

    it("gives try_acquire a guard or nil, and never a waiter's turn", function()
      local permits = make()
      local waiter
      do
        local _ <close> = assert(permits:try_acquire())
        assert.same({ n = 1 }, table.pack(lull.spawn(permits.try_acquire, permits):await()))
        waiter = lull.spawn(hold, permits, core.nothing)
        lull.sleep(1)
      end
      assert.is_nil(permits:try_acquire())
      waiter:await()
      assert.truthy(permits:try_acquire())
    end)

    it("is given back after an error and after a cancellation", function()
      local permits = make()
      raised(hold, permits, error, "boom")
      raised(lull.timeout, 0.5, hold, permits, core.nothing)
      assert.truthy(permits:try_acquire())
    end)

    for when, holders in pairs { before = "b@1", after = "a@1 b@1" } do
      it("is not lost to a waiter that is cancelled " .. when .. " it is handed over", function()
        local permits, note, notes = make(), core.journal()
        permits:acquire()
        local first = lull.spawn(hold, permits, note, "a")
        local second = lull.spawn(hold, permits, note, "b")
        lull.sleep(1)
        if when == "before" then first:cancel() end
        permits:release()
        first:cancel()
        second:await()
        assert.same({ holders, "cancelled" }, { notes(), first:status() })
        assert.truthy(permits:try_acquire())
      end)
    end

    it("is not taken in a cancelled scope", function()
      local permits = make()
      assert.equal("timeout", kind_raised(lull.timeout, 0, permits.acquire, permits))
      assert.truthy(permits:try_acquire())
    end)

    it("is given back once by a guard that is closed twice", function()
      local permits = make()
      local guard = permits:acquire()
      do
        local _ <close> = guard
      end
      permits:acquire()
      do
        local _ <close> = guard
      end
      assert.is_nil(lull.spawn(permits.try_acquire, permits):await())
    end)

    it("serves a great many waiters", function()
      local permits, jobs = make(), {}
      for index = 1, core.scaled(2000) do
        jobs[index] = lull.spawn(hold, permits, core.nothing)
      end
      lull.gather(jobs)
      assert.equal(#jobs, lull.now())
    end)
  end)
end

describe("a lock #virtual", function()
  it("is locked from acquire to release, and between two holders", function()
    local lock = lull.lock()
    assert.is_false(lock:locked())
    lock:acquire()
    local waiter = lull.spawn(hold, lock, core.nothing)
    lull.sleep(1)
    lock:release()
    assert.is_true(lock:locked())
    waiter:await()
    assert.is_false(lock:locked())
  end)

  it("cannot be taken twice, or released by another task, and stays held", function()
    local lock = lull.lock()
    core.contains(raised(lock.release, lock), "'release'", "does not hold")
    local _ <close> = lock:acquire()
    core.contains(raised(lock.acquire, lock), "'acquire'", "already holds")
    core.contains(raised(lock.try_acquire, lock), "'try_acquire'", "already holds")
    core.contains(lull.spawn(raised, lock.release, lock):await(), "does not hold")
    assert.is_true(lock:locked())
  end)

  it("that was released by hand is not taken from its next holder by the guard", function()
    local lock = lull.lock()
    local next_holder
    do
      local _ <close> = lock:acquire()
      lock:release()
      next_holder = lull.spawn(hold, lock, core.nothing)
      lull.sleep(0.5)
    end
    assert.is_true(lock:locked())
    next_holder:await()
  end)

  it("is not held by a new task in the place of one that ended with it", function()
    local lock = lull.lock()
    lull.spawn(lock.acquire, lock):await()
    collectgarbage()
    core.contains(lull.spawn(raised, lock.release, lock):await(), "does not hold")
  end)
end)

describe("a semaphore #virtual", function()
  it("has as many holders as permits", function()
    local semaphore, note, notes = lull.semaphore(2), core.journal()
    lull.each({ 1, 2, 3, 4, 5 }, function(holder)
      hold(semaphore, note, holder)
    end)
    assert.equal("1@0 2@0 3@1 4@1 5@2", notes())
  end)

  it("may be taken twice by a task and released by another, but not past its size", function()
    local semaphore = lull.semaphore(2)
    semaphore:acquire()
    semaphore:acquire()
    lull.spawn(semaphore.release, semaphore):await()
    semaphore:release()
    core.contains(raised(semaphore.release, semaphore), "'release'", "all its 2 permits")
    core.contains(raised(semaphore.release, lull.semaphore(1)), "already has its permit")
    assert.truthy(semaphore:try_acquire() and semaphore:try_acquire())
    assert.is_nil(semaphore:try_acquire())
  end)
end)
