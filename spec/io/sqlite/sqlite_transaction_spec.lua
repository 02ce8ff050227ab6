local calls = require "spec.support.calls"
local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"
local process = require "lull.process"
local sqlite = require "lull.sqlite"
local storage = require "spec.support.storage"

local ENDLESS, raised = storage.ENDLESS, core.raised

describe("in lull.sqlite,", function()
  local folder, path, db

  before_each(function()
    folder = command.folder()
    path = folder / "база данных.db"
    db = assert(sqlite.open(path))
    db:execute "PRAGMA synchronous = OFF; CREATE TABLE t(v)"
  end)

  after_each(function()
    local _ <close> = folder
    db:close()
  end)

  -- The sqlite3 command does not wait for locks, so it also shows that there is none.
  local function peer(sql)
    return storage.shell("sqlite3 %s %s", path, sql)
  end

  local function insert(value)
    return db:execute("INSERT INTO t VALUES (?)", value)
  end

  local function stored()
    return db:query("SELECT group_concat(v, ' ') AS all_of FROM t")[1].all_of
  end

  -- A sqlite3 command that has run `sql` and keeps its transaction open.
  local function locker(sql)
    local child = assert(process.spawn({ "sqlite3", path }, { stdin = "pipe", stdout = "pipe" }))
    child.stdin:write(sql, "; SELECT 'locked';\n")
    repeat
    until assert(child.stdout:read_line()) == "locked"
    return child
  end

  describe("a lock of another process", function()
    it("is waited for", function()
      local other <close> = locker "BEGIN EXCLUSIVE; INSERT INTO t VALUES (1)"
      local writer = lull.spawn(insert, 2)
      lull.sleep(0.03)
      assert.is_false(writer:done())
      other.stdin:write "COMMIT;\n"
      writer:await()
      assert.equal("1 2", stored())
    end)

    it("fails a statement after the busy timeout", function()
      local _ <close> = locker "BEGIN EXCLUSIVE"
      local hasty <close> = assert(sqlite.open(path, { busy_timeout = 0.02 }))
      local start = lull.now()
      assert.equal("SQLITE_BUSY", raised(hasty.execute, hasty, "DELETE FROM t").code)
      assert.is_true(lull.now() - start >= 0.02)
      assert.equal("SQLITE_BUSY", raised(hasty.transaction, hasty, error).code)
    end)

    it("does not hold up a cancellation", function()
      local patient <close> = assert(sqlite.open(path, { busy_timeout = math.huge }))
      local _ <close> = locker "BEGIN IMMEDIATE"
      assert.equal(
        "timeout",
        lull.kind(raised(lull.timeout, 0.02, patient.execute, patient, "DELETE FROM t"))
      )
      assert.equal(
        "timeout",
        lull.kind(raised(lull.timeout, 0.02, patient.transaction, patient, error))
      )
      assert.same({}, patient:query "SELECT * FROM t")
    end)

    it("that holds up a commit until it is cancelled has it rolled back", function()
      local reader <close> = locker "BEGIN; SELECT * FROM t"
      local is_committing = false
      calls.cancel_when(
        function()
          return is_committing
        end,
        db.transaction,
        db,
        function()
          insert(1)
          is_committing = true
        end
      )
      reader:close()
      assert.equal("2\n", peer "INSERT INTO t VALUES (2); SELECT v FROM t")
    end)
  end)

  describe("transaction", function()
    it("commits, and gives the function's results", function()
      local results = table.pack(db:transaction(function(given)
        assert.equal(db, given)
        insert(1)
        assert.equal("", peer "SELECT v FROM t")
        return "a", nil
      end))
      assert.same({ "a", n = 2 }, results)
      assert.equal("1\n", peer "SELECT v FROM t")
    end)

    it("rolls back on an error, which it raises unchanged", function()
      local problem = {}
      assert.equal(
        problem,
        raised(db.transaction, db, function()
          insert(1)
          error(problem)
        end)
      )
      assert.equal("2\n", peer "INSERT INTO t VALUES (2); SELECT v FROM t")
    end)

    it("rolls back when the commit fails", function()
      db:execute [[PRAGMA foreign_keys = ON; CREATE TABLE p(id PRIMARY KEY);
        CREATE TABLE c(id REFERENCES p DEFERRABLE INITIALLY DEFERRED)]]
      local problem = raised(db.transaction, db, function()
        db:execute "INSERT INTO c VALUES (1)"
      end)
      assert.equal("SQLITE_CONSTRAINT", problem.code)
      assert.equal("0\n", peer "INSERT INTO t VALUES (2); SELECT count(*) FROM c")
    end)

    for name, wait in pairs {
      ["a sleep"] = function()
        lull.sleep(math.huge)
      end,
      ["a query"] = function()
        db:query(ENDLESS .. "SELECT count(*) FROM c")
      end,
    } do
      it("that is cancelled in " .. name .. " is rolled back and leaves no lock", function()
        local has_written = false
        calls.cancel_when(
          function()
            return has_written
          end,
          db.transaction,
          db,
          function()
            has_written = insert(1)
            wait()
          end
        )
        assert.equal("2\n", peer "INSERT INTO t VALUES (2); SELECT v FROM t")
      end)
    end

    it("raises if and only if it was rolled back, whenever the cancellation comes", function()
      local returned = 0
      for round = 0, 150 do
        if
          pcall(lull.timeout, round * 4e-6, db.transaction, db, function()
            insert(round)
          end)
        then
          returned = returned + 1
        end
        assert.equal(returned, db:query("SELECT count(*) AS n FROM t")[1].n)
      end
    end)

    it("takes in the groups and combinators under it", function()
      local problem = raised(db.transaction, db, function()
        lull.group(function(group)
          group:spawn(lull.timeout, 60, insert, 1)
        end)
        lull.each({ 2, 3 }, insert)
        local function job()
          return lull.shield(insert, 4)
        end
        lull.gather(job, job)
        lull.race(job)
        assert.equal("1 2 3 4 4 4", stored())
        error "undo"
      end)
      assert.matches("undo$", tostring(problem))
      assert.is_nil(stored())
    end)

    it("keeps out other tasks, in their order", function()
      lull.group(function(group)
        local spawned
        raised(db.transaction, db, function()
          insert "lost"
          group:spawn(insert, 1)
          group:spawn(db.transaction, db, function()
            insert(2)
            insert(3)
          end)
          spawned = lull.spawn(insert, 4)
          lull.sleep(0.01)
          insert "lost"
          error "undo"
        end)
        spawned:await()
      end)
      assert.equal("1 2 3 4", stored())
    end)

    it("loses no update among many tasks", function()
      insert(0)
      lull.group(function(group)
        for _ = 1, 50 do
          group:spawn(db.transaction, db, function()
            db:execute("UPDATE t SET v = ?", db:query("SELECT v FROM t")[1].v + 1)
          end)
        end
      end)
      assert.equal("50", stored())
    end)

    it("lets a task that it keeps out be cancelled", function()
      local inside, leave = lull.event(), lull.event()
      local owner = lull.spawn(db.transaction, db, function()
        inside:set()
        leave:wait()
      end)
      inside:wait()
      calls.cancel(insert, 1)
      calls.cancel(db.transaction, db, insert)
      leave:set()
      owner:await()
      assert.is_nil(stored())
    end)

    it("inside another is a savepoint", function()
      db:transaction(function()
        insert(1)
        lull.each({ 2, 3, 4 }, function(value)
          pcall(db.transaction, db, function()
            insert(value)
            insert(value)
            assert(value ~= 3)
          end)
        end)
        assert.equal("", peer "SELECT v FROM t")
      end)
      raised(db.transaction, db, function()
        db:transaction(function()
          insert "lost"
        end)
        error "undo"
      end)
      assert.equal("1 2 2 4 4", stored())
    end)

    it("commits nothing once SQLite has rolled it back", function()
      db:execute "CREATE UNIQUE INDEX i ON t(v)"
      local later
      local problem = raised(db.transaction, db, function()
        insert(1)
        raised(db.execute, db, "INSERT OR ROLLBACK INTO t VALUES (1)")
        later = raised(insert, 2)
      end)
      assert.equal("SQLITE_ABORT", later.code)
      assert.equal("SQLITE_ABORT", problem.code)
      insert(3)
      assert.equal("3", stored())
    end)

    it("leaves alone a BEGIN that it did not make", function()
      db:execute "BEGIN; INSERT INTO t VALUES (1)"
      assert.equal("SQLITE_ERROR", raised(db.transaction, db, insert).code)
      db:execute "COMMIT"
      assert.equal("1", stored())
    end)

    it("that waits for a task that it keeps out is a deadlock", function()
      local result = command.script [[
        local db = require("lull.sqlite").open ":memory:"
        db:transaction(function() lull.spawn(db.query, db, "SELECT 1"):await() end)]]
      assert.equal(1, result.code)
      assert.matches("deadlock.*another task's transaction", result.stderr)
    end)

    it("refuses what is no function", function()
      calls.refuses("to 'transaction' (function expected", db.transaction, db, "BEGIN")
    end)
  end)

  describe("the jobs of as_completed", function()
    local function inserter(value)
      return function()
        return insert(value)
      end
    end

    it("are part of the transaction in which they start, at any depth", function()
      local problem = raised(db.transaction, db, function()
        local jobs <close> = lull.as_completed(inserter "a", function()
          local inner <close> = lull.as_completed(inserter "b")
          inner()
        end)
        for _ in jobs do
        end
        error(stored(), 0)
      end)
      assert.equal("a b", problem)
      assert.is_nil(stored())
    end)

    it("stay out of a transaction that begins later", function()
      local began = lull.event()
      local jobs <close> = lull.as_completed(function()
        began:wait()
        insert "outside"
      end)
      raised(db.transaction, db, function()
        began:set()
        insert "inside"
        insert "inside"
        error "undo"
      end)
      jobs()
      assert.equal("outside", stored())
    end)

    it("commit nothing after a rollback, though they were left open", function()
      local jobs
      local halfway, rolled_back = lull.event(), lull.event()
      raised(db.transaction, db, function()
        jobs = lull.as_completed(function()
          insert "first"
          halfway:set()
          rolled_back:wait()
          insert "second"
        end)
        halfway:wait()
        error "undo"
      end)
      rolled_back:set()
      assert.equal("cancelled", lull.kind(raised(jobs)))
      assert.is_nil(stored())
    end)
  end)

  it("a yield out of a transaction is refused in its name", function()
    local rows = lull.generator(db.transaction, db, coroutine.yield)
    assert.matches("database transaction: coroutine.yield cannot", raised(rows), 1, true)
  end)
end)
