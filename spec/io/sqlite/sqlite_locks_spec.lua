local calls = require "spec.support.calls"
local command = require "spec.support.command"
local core = require "spec.support.core"
local fs = require "lull.fs"
local lull = require "lull"
local skip = require "spec.support.skip"
local sqlite = require "lull.sqlite"
local storage = require "spec.support.storage"

local fails, raised, shell = calls.fails, core.raised, storage.shell

describe("lull.sqlite", function()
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

  -- Whether another process is kept from writing.
  local function is_locked()
    local result = command.run { "sqlite3", path, "BEGIN EXCLUSIVE; ROLLBACK" }
    assert(result.code == 0 or result.stderr:find "locked", result.stderr)
    return result.code ~= 0
  end

  local function read_every_file()
    for _, name in ipairs(fs.list(folder.path)) do
      assert(fs.read(folder / name))
      assert(fs.open(folder / name, "r+")):close()
      assert(io.open(folder / name)):close()
    end
  end

  describe("keeps its locks", function()
    for _, mode in ipairs { "DELETE", "WAL" } do
      it("when its files are read by any name, in journal mode " .. mode, function()
        db:close()
        shell("ln %s %s; ln -s %s %s", path, folder / "hard", path, folder / "soft")
        local earlier = assert(fs.open(path))
        db = assert(sqlite.open(path))
        db:execute("PRAGMA journal_mode = " .. mode)
        db:transaction(function()
          db:execute "INSERT INTO t VALUES (1)"
          earlier:close()
          read_every_file()
          lull.to_thread(function(name)
            assert(io.open(name)):close()
          end, path)
          assert.is_true(is_locked())
        end)
        assert.is_false(is_locked())
        assert.equal(mode == "WAL", fs.stat(path .. "-wal") ~= nil)
        db:execute "INSERT INTO t VALUES (2)"
        assert.equal("1\n2\n", shell("sqlite3 %s 'SELECT v FROM t'", path))
      end)
    end

    it("when they pass between connections, of which the first only reads", function()
      db:close()
      local descriptors = #fs.list "/proc/self/fd"
      local reader = assert(sqlite.open ":memory:")
      reader:execute("ATTACH ? AS other", "file:" .. path .. "?mode=ro")
      reader:execute "BEGIN; SELECT * FROM t"
      local second = assert(sqlite.open(path))
      db = assert(sqlite.open(path))
      read_every_file()
      assert.is_true(is_locked())
      db:execute "BEGIN; SELECT * FROM t"
      reader:close()
      second:close()
      assert.is_true(is_locked())
      db:execute "INSERT INTO t VALUES (1); COMMIT"
      assert.is_false(is_locked())
      db:close()
      assert.is_true(#fs.list "/proc/self/fd" <= descriptors)
    end)
  end)

  it("has lull.fs refuse to change its files until it is closed", function()
    local other = folder / "other"
    db:execute "PRAGMA journal_mode = WAL; INSERT INTO t VALUES (1)"
    shell("ln %s %s; touch %s", path .. "-wal", folder / "hard", other)
    for _, name in ipairs { path, path .. "-wal", path .. "-shm", folder / "hard" } do
      fails("EBUSY", "open database", fs.write(name, "x"))
      fails("EBUSY", name, fs.append(name, "x"))
      fails("EBUSY", name, fs.open(name, "w"))
      fails("EBUSY", name, fs.rename(name, other))
      fails("EBUSY", name, fs.rename(other, name))
      local file <close> = assert(fs.open(name, "r+"))
      fails("EBUSY", name, file:write "x")
    end
    fails("EBUSY", "-wal", fs.remove(path .. "-wal"))
    assert.equal("1\n", shell("sqlite3 %s 'SELECT v FROM t'", path))
    db:close()
    assert.is_true(fs.write(path, "x"))
  end)

  it("lets lull.fs replace its file between transactions, unless it has a WAL", function()
    local copy = assert(fs.read(path))
    db:transaction(function()
      fails("EBUSY", path, fs.write(path, copy))
    end)
    assert.is_true(fs.write(path, copy))
  end)

  it("can be removed with its folder while it is open", function()
    local temporary = assert(fs.temp_dir())
    local other <close> = assert(sqlite.open(temporary.path .. "/a.db"))
    other:execute "PRAGMA journal_mode = WAL; CREATE TABLE t(v)"
    assert.is_true(temporary:close())
  end)

  describe("waits for a lock", function()
    local function behind(lock, sql)
      local other <close> = assert(sqlite.open(path))
      other:execute(lock)
      return lull.gather(function()
        return db:query(sql)
      end, function()
        lull.sleep(0.05)
        other:execute "COMMIT"
      end)
    end

    it("anew in each statement, also after one that gave up", function()
      local other <close> = assert(sqlite.open(path))
      other:execute "CREATE TABLE u(v); BEGIN EXCLUSIVE"
      db:execute "PRAGMA busy_timeout = 20"
      assert.equal("SQLITE_BUSY", raised(db.execute, db, "INSERT INTO t VALUES (1)").code)
      local began = lull.now()
      assert.equal("SQLITE_BUSY", raised(db.execute, db, "INSERT INTO u VALUES (1)").code)
      assert.is_true(lull.now() - began >= 0.02)
    end)

    it("to change the journal mode", function()
      db:execute "PRAGMA busy_timeout = 60000"
      local rows = behind("BEGIN IMMEDIATE", "PRAGMA journal_mode = WAL")
      assert.same({ { journal_mode = "wal" } }, rows)
    end)

    it("as PRAGMA busy_timeout says, and can still be interrupted", function()
      assert.same({ { timeout = 5000 } }, db:query "PRAGMA busy_timeout")
      db:execute "pragma main.busy_timeout(600000)"
      local other <close> = assert(sqlite.open(path))
      other:execute "BEGIN EXCLUSIVE"
      assert.equal("timeout", core.kind_raised(lull.timeout, 0.02, db.query, db, "DELETE FROM t"))
      assert.same({ { timeout = 600000 } }, lull.timeout(60, db.query, db, "PRAGMA busy_timeout"))
    end)
  end)

  it("gives the true reason why it cannot open a path", function()
    shell("ln -s loop %s", folder / "loop")
    fails("ELOOP", "loop", sqlite.open(folder / "loop"))
    fails("ENOTDIR", path, sqlite.open(path .. "/a.db"))
    fails("ENAMETOOLONG", "nnn", sqlite.open(folder / ("n"):rep(300)))
    fails("ENAMETOOLONG", "nnn", sqlite.open(folder / ("nnn/"):rep(200)))
    shell("mkdir -m 555 %s", folder / "locked")
    local as_user = shell "id -u" == "0\n" and "setpriv --bounding-set=-dac_override" or ""
    local source = 'print((select(3, require("lull.sqlite").open(path))))'
    assert.equal("EACCES\n", storage.script(folder / "locked/a.db", as_user, source).stdout)
  end)

  it("reports a write that finds no room, and goes on", function()
    local source = [[
      local db = assert(require("lull.sqlite").open(path))
      local _, problem = lull.try(db.execute, db, "INSERT INTO t VALUES (zeroblob(1 << 20))")
      local changes = db:execute "INSERT INTO t VALUES (1)"
      print(problem.extended_code, changes, #db:query "SELECT 1 FROM t")]]
    local result = storage.script(path, "ulimit -f 100;", source)
    assert.equal("SQLITE_IOERR_WRITE\t1\t1\n", result.stdout, result.stderr)
  end)

  local it_unsanitized = skip.under("sanitizer", "a sanitizer needs more address space")
  it_unsanitized("undoes a write whose result finds no memory", function()
    local source = [[
      local db = assert(require("lull.sqlite").open(path))
      db:execute "PRAGMA temp_store = FILE"
      local sql = "INSERT INTO t %s SELECT n FROM c LIMIT 100 RETURNING zeroblob(2000000)"
      print(select(2, lull.try(db.query, db, sql)).code, #db:query "SELECT 1 FROM t")]]
    local limit = "ulimit -v 150000; MALLOC_ARENA_MAX=1"
    local result = storage.script(path, limit, source:format(storage.ENDLESS))
    assert.equal("SQLITE_NOMEM\t0\n", result.stdout, result.stderr)
  end)
end)
