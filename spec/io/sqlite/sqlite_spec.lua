local calls = require "spec.support.calls"
local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"
local sqlite = require "lull.sqlite"
local storage = require "spec.support.storage"

local ENDLESS, raised = storage.ENDLESS, core.raised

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

  describe("open", function()
    it("names the path that it cannot open", function()
      calls.fails("ENOENT", folder / "no/such.db", sqlite.open(folder / "no/such.db"))
      calls.fails("EISDIR", folder.path, sqlite.open(folder.path))
    end)

    it("leaves a file that is no database whole", function()
      local text = ("not a database\n"):rep(100)
      command.write_file(folder / "text", text)
      local other <close> = assert(sqlite.open(folder / "text"))
      assert.equal("SQLITE_NOTADB", raised(other.execute, other, "CREATE TABLE t(v)").code)
      assert.equal(text, command.read_file(folder / "text"))
    end)

    it("refuses bad arguments", function()
      calls.refuses("bad argument #1 to 'open'", sqlite.open)
      calls.refuses("bad argument #1 to 'open'", sqlite.open, "a\0b")
      calls.refuses("unknown option 'busy'", sqlite.open, path, { busy = 1 })
    end)

    it("can be cancelled", function()
      calls.cancel(sqlite.open, path)
    end)
  end)

  describe("values", function()
    it("come back exactly", function()
      local values = { math.maxinteger, math.mininteger, (1 << 53) + 1, 0, 0.1, 2.0, math.huge }
      for _, text in ipairs { "", "a\0b", "\0", "\xff\xfe", "привет", "12", ("x"):rep(1 << 20) } do
        values[#values + 1] = text
      end
      for _, value in ipairs(values) do
        insert(value)
      end
      for index, row in ipairs(db:query "SELECT v FROM t ORDER BY rowid") do
        assert.equal(values[index], row.v)
        assert.equal(tostring(values[index]), tostring(row.v))
      end
      assert.equal(#values, db:query("SELECT count(*) AS n FROM t")[1].n)
    end)

    it("are what the sqlite3 command sees", function()
      db:execute(
        "INSERT INTO t VALUES (?), (?), (?), (?), (?), (?)",
        math.maxinteger,
        nil,
        true,
        false,
        "é",
        "a\0b"
      )
      assert.equal(
        "9223372036854775807\nNULL\n1\n0\n'é'\nX'610062'\n",
        peer "SELECT quote(v) FROM t"
      )
    end)

    it("are read as the sqlite3 command wrote them", function()
      peer "INSERT INTO t VALUES (-9223372036854775808), (NULL), (x'00ff00'), (x'')"
      peer "INSERT INTO t VALUES ('a' || char(0) || 'b')"
      local expected =
        { { v = math.mininteger }, {}, { v = "\0\xff\0" }, { v = "" }, { v = "a\0b" } }
      assert.same(expected, db:query "SELECT v FROM t")
    end)

    it("are text only if they are well-formed UTF-8", function()
      local texts = { "", "\u{7f}\u{80}\u{7ff}\u{800}\u{d7ff}\u{e000}\u{ffff}\u{10000}\u{10ffff}" }
      texts[#texts + 1] = "\u{fffd}" -- a character, though it also stands for a bad byte
      local blobs =
        { "\0", "\x80", "\xc0\x80", "\xc3", "\xc3a", "\xe0\x80\x80", "\u{d800}", "\u{110000}" }
      for expected, samples in pairs { text = texts, blob = blobs } do
        for _, sample in ipairs(samples) do
          assert.same({ { t = expected } }, db:query("SELECT typeof(?) AS t", sample))
        end
      end
      assert.same({ { t = "blob" } }, db:query("SELECT typeof(CAST(? AS BLOB)) AS t", "plain"))
    end)

    it("count a nil at the end", function()
      assert.same({ { a = 1, c = 1 } }, db:query("SELECT ? AS a, ?2 AS b, ?2 IS NULL AS c", 1, nil))
    end)

    it("are bound, never spliced", function()
      insert "'); DROP TABLE t; --"
      assert.equal("'); DROP TABLE t; --", stored())
    end)

    it("are refused if they do not fit the statement", function()
      calls.refuses("to 'execute' (the statement takes 1 value, got 0)", db.execute, db, "SELECT ?")
      calls.refuses("to 'query' (the statement takes 0 values, got 1)", db.query, db, "SELECT 1", 1)
      calls.refuses("nil, boolean, number or string expected, got table", insert, {})
      calls.refuses("cannot store NaN", insert, 0 / 0)
      calls.refuses("to 'query'", db.query, db, "SELECT 1\0; DROP TABLE t")
      assert.is_nil(stored())
    end)
  end)

  describe("execute", function()
    it("gives the rows that this call changed", function()
      assert.equal(3, db:execute "INSERT INTO t VALUES (1), (2), (3)")
      assert.equal(0, db:execute "CREATE TABLE u(v)")
      assert.equal(0, db:execute "SELECT * FROM t")
      assert.equal(2, db:execute("UPDATE t SET v = 0 WHERE v > ?", 1))
      assert.equal(0, db:execute "DELETE FROM t WHERE v = 9")
      assert.equal(0, db:execute " -- nothing")
    end)

    it("runs a script as people save it", function()
      local script = "\u{feff}CREATE TABLE u(v);\r\nINSERT INTO u VALUES (';');\r\n"
        .. "/* ; */ INSERT INTO t SELECT v FROM u; -- the end\r\n"
      assert.equal(2, db:execute(script))
      assert.equal(";", stored())
    end)

    it("refuses values for several statements before it runs any", function()
      calls.refuses(
        "several statements",
        db.execute,
        db,
        "INSERT INTO t VALUES (?); DROP TABLE t",
        1
      )
      calls.refuses("several statements", db.query, db, "INSERT INTO t VALUES (1); SELECT 1")
      assert.equal(1, db:execute("INSERT INTO t VALUES (?); -- one\n ; /* only */", 2))
      assert.equal("2", stored())
    end)

    it("rolls back a script that fails in its own transaction", function()
      raised(db.execute, db, "BEGIN; INSERT INTO t VALUES (1); nonsense; COMMIT")
      assert.equal("2\n", peer "INSERT INTO t VALUES (2); SELECT v FROM t")
    end)

    it("raises a condition with SQLite's code and message", function()
      db:execute "CREATE UNIQUE INDEX i ON t(v); INSERT INTO t VALUES (1)"
      local problem = raised(insert, 1)
      assert.equal("sqlite", lull.kind(problem))
      assert.equal("SQLITE_CONSTRAINT", problem.code)
      assert.equal("sqlite: UNIQUE constraint failed: t.v", tostring(problem))
      assert.equal("SQLITE_ERROR", raised(db.query, db, "SELEKT").code)
    end)

    it("is interrupted by a timeout, and undone", function()
      local problem =
        raised(lull.timeout, 0.02, db.execute, db, "INSERT INTO t " .. ENDLESS .. "SELECT n FROM c")
      assert.equal("timeout", lull.kind(problem))
      assert.is_nil(stored())
    end)

    it("serves tasks in the order they came", function()
      lull.each({ 1, 2, 3, 4, 5, 6 }, insert)
      assert.equal("1 2 3 4 5 6", stored())
    end)
  end)

  describe("query", function()
    it("gives a list of rows keyed by column", function()
      assert.same({}, db:query "SELECT * FROM t")
      local rows = db:query "INSERT INTO t VALUES (5), ('x') RETURNING rowid AS id, v"
      assert.same({ { id = 1, v = 5 }, { id = 2, v = "x" } }, rows)
    end)

    it("lets other tasks run while it builds a long list", function()
      local switches = lull.stats().switches
      local rows = db:query(ENDLESS .. "SELECT n, 'row ' || n AS name FROM c LIMIT 50000")
      local turns = lull.stats().switches - switches
      assert.equal(50000, #rows)
      assert.same({ n = 50000, name = "row 50000" }, rows[50000])
      assert.is_true(turns >= 4)
    end)

    it("is interrupted whenever the cancellation comes", function()
      for round = 0, 40 do
        local problem =
          raised(lull.timeout, round * 1e-5, db.query, db, ENDLESS .. "SELECT count(*) FROM c")
        assert.equal("timeout", lull.kind(problem))
        assert.same({ { round = round } }, db:query("SELECT ? AS round", round))
      end
    end)

    it("never starts if it is cancelled behind another, which goes on", function()
      local slow = lull.spawn(db.query, db, ENDLESS .. "SELECT count(*) FROM c")
      lull.sleep(0)
      calls.cancel(insert, 1)
      calls.cancel(db.transaction, db, insert)
      assert.is_false(slow:done())
      slow:cancel()
      assert.is_nil(stored())
    end)

    it("holds virtual time to real speed #virtual", function()
      local rows = lull.timeout(
        600,
        db.query,
        db,
        ENDLESS .. "SELECT max(n) AS n FROM (SELECT n FROM c LIMIT 200000)"
      )
      assert.same({ { n = 200000 } }, rows)
    end)
  end)

  describe("close", function()
    it("can be repeated, and later calls raise", function()
      assert.is_true(db:close())
      assert.is_true(db:close())
      assert.equal("closed", lull.kind(raised(insert, 1)))
      assert.equal("closed", lull.kind(raised(stored)))
      assert.equal("closed", lull.kind(raised(db.transaction, db, insert)))
    end)

    it("wakes every waiter, rolls back and unlocks", function()
      local inside = lull.event()
      local owner = lull.spawn(raised, db.transaction, db, function()
        insert(1)
        inside:set()
        db:query(ENDLESS .. "SELECT count(*) FROM c")
      end)
      inside:wait()
      local outsider = lull.spawn(raised, insert, 3)
      lull.sleep(0)
      db:close()
      assert.equal("2\n", peer "INSERT INTO t VALUES (2); SELECT v FROM t")
      assert.equal("closed", lull.kind(owner:await()))
      assert.equal("closed", lull.kind(outsider:await()))
    end)

    it("neither waits nor raises in a cancelled scope", function()
      local closed
      lull.group(function(group)
        group:cancel()
        closed = db:close()
      end)
      assert.is_true(closed)
    end)

    it("can be cancelled", function()
      calls.cancel(db.close, db)
      assert.equal("closed", lull.kind(raised(insert, 1)))
    end)

    it("happens when the database is collected", function()
      lull
        .spawn(function()
          assert(sqlite.open(path)):execute "BEGIN EXCLUSIVE"
        end)
        :await()
      collectgarbage()
      collectgarbage()
      assert.equal(1, insert(1))
    end)
  end)

  describe("a script", function()
    local busy = [[
      local db = assert(require("lull.sqlite").open(%q))
      local inside = lull.event()
      lull.spawn({ daemon = true }, db.transaction, db, function()
        db:execute "INSERT INTO t VALUES (1)"
        inside:set()
        db:query %q
      end)
      inside:wait()
      lull.spawn({ daemon = true }, db.execute, db, "INSERT INTO t VALUES (3)")
      lull.sleep(0)
    ]]

    for _, ending in ipairs { "return", "os.exit(0)", "os.exit(0, true)" } do
      it("with a query in flight ends cleanly by " .. ending, function()
        local result = command.script(
          busy:format(path, ENDLESS .. "SELECT count(*) FROM c") .. ending,
          "--slow",
          0
        )
        assert.same({ code = 0, stdout = "", stderr = "" }, result)
        assert.equal("2\n", peer "INSERT INTO t VALUES (2); SELECT v FROM t")
      end)
    end

    it("may use a database in several runs, and need not close it", function()
      local result = command.plain_script(([[
        local db = lull.run(require("lull.sqlite").open, %q)
        lull.run(db.execute, db, "PRAGMA journal_mode = WAL; INSERT INTO t VALUES (7)")
        print(lull.run(db.query, db, "SELECT v FROM t")[1].v)]]):format(path))
      assert.same({ code = 0, stdout = "7\n", stderr = "" }, result)
      assert.is_nil(io.open(path .. "-wal"))
    end)
  end)
end)
