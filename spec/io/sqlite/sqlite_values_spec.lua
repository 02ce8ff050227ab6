local calls = require "spec.support.calls"
local command = require "spec.support.command"
local core = require "spec.support.core"
local lull = require "lull"
local sqlite = require "lull.sqlite"
local storage = require "spec.support.storage"

describe("lull.sqlite", function()
  local db

  before_each(function()
    db = assert(sqlite.open ":memory:")
    db:execute "CREATE TABLE t(v UNIQUE)"
  end)

  after_each(function()
    db:close()
  end)

  local function row(sql, ...)
    return db:query_lists(sql, ...)[1]
  end

  it("binds numbered parameters by their numbers", function()
    for sign in ("?$:@"):gmatch "." do
      assert.same({ "b", "a", "b" }, row(("SELECT #2, #1, #2"):gsub("#", sign), "a", "b"))
      assert.same({ "c", "a" }, row(("SELECT #3, #1"):gsub("#", sign), "a", "b", "c"))
    end
    assert.same({ "b", "a" }, row("SELECT $1, $0", "a", "b"))
    assert.same({ "a", "b", "c" }, row("SELECT $1, ?, :x", "a", "b", "c"))
    calls.refuses("takes 2 values, got 1", row, "SELECT $2", "a")
    calls.refuses("mixes numbered", row, "SELECT $2, ?", "a", "b")
    calls.refuses("values, got 1", row, "SELECT $99999999999999999999", "a")
  end)

  it("binds one table by name", function()
    local values = { a = 1, ["имя"] = "x", no = false, unused = print }
    assert.same({ 1, "x", 1, 0, 1 }, row("SELECT :a, @имя, $a, :no, :absent IS NULL", values))
    assert.same({ ":unused", 1 }, row("SELECT ':unused' AS [:b], /* :c */ :a x$y -- :d", values))
    assert.same({ 1 }, row("SELECT :a", setmetatable({}, { __index = values })))
    assert.same({ 7 }, row("SELECT 7", {}))
    calls.refuses(":unused: nil, boolean, number or string expected", row, "SELECT :unused", values)
    calls.refuses(":a: SQLite cannot store NaN", row, "SELECT :a", { a = 0 / 0 })
    calls.refuses("all have names", row, "SELECT :a, ?", values)
    calls.refuses("all have names", row, "SELECT $1", { 1 })
    calls.refuses("got table", row, "SELECT :a, :b", values, 2)
    calls.refuses("several statements", db.execute, db, "SELECT 1; SELECT 2", {})
  end)

  it("binds a string as text or as a blob when asked to", function()
    for _, bytes in ipairs { "", "plain", "a\0\xff", storage.LARGE } do
      for kind, wrap in pairs { text = sqlite.text, blob = sqlite.blob } do
        local given = row("SELECT typeof(:v), :v", { v = wrap(bytes) })
        assert.equal(kind, given[1])
        assert.is_true(bytes == given[2])
      end
    end
    calls.refuses("bad argument #1 to 'blob'", sqlite.blob, {})
  end)

  it("gives rows as lists, and the names of the columns", function()
    local rows, columns = db:query_lists "SELECT 1 AS a, NULL AS b, 3 AS a"
    assert.same({ { { 1, nil, 3 } }, { "a", "b", "a" } }, { rows, columns })
    assert.same({ {}, { "v" } }, { db:query_lists "SELECT v FROM t" })
    assert.same({ {}, {} }, { db:query_lists "" })
  end)

  it("counts only the rows that a statement asked to change", function()
    assert.equal(0, db:execute "CREATE VIRTUAL TABLE notes USING fts5(text)")
    assert.equal(1, db:execute "BEGIN; /* a */ insert INTO notes VALUES ('tea'); COMMIT")
    assert.equal(2, db:execute "WITH n(v) AS (VALUES (1), (2)) REPLACE INTO t SELECT v FROM n")
    assert.equal(0, db:execute "WITH n(v) AS (VALUES (1)) SELECT v FROM n")
    assert.equal(0, db:execute "EXPLAIN DELETE FROM t; DROP TABLE notes; ANALYZE; VACUUM")
  end)

  it("gives an error its extended code", function()
    local problem = core.raised(db.execute, db, "INSERT INTO t VALUES (1), (1)")
    assert.equal("SQLITE_CONSTRAINT_UNIQUE", problem.extended_code)
    assert.equal("SQLITE_ERROR", core.raised(row, "SELEKT").extended_code)
  end)

  it("keeps a large value for as long as a cancelled statement reads it, and no longer", function()
    local sql = storage.ENDLESS .. "SELECT max(instr(?, n)) FROM c"
    local kept = setmetatable({}, { __mode = "k" })
    for round = 0, 5 do
      lull
        .spawn(function()
          local value = sqlite.text(storage.LARGE .. round)
          kept[value] = true
          lull.try(lull.timeout, round * 1e-3, row, sql, value)
        end)
        :await()
      collectgarbage()
    end
    calls.eventually(function()
      collectgarbage()
      return next(kept) == nil
    end)
    local source = [[
      local db = assert(require("lull.sqlite").open ":memory:")
      local lull = require "lull"
      lull.spawn(db.query, db, %q, ("x"):rep(1 << 20))
      lull.sleep(0.02)
      os.exit(0, true)]]
    assert.equal(0, command.script(source:format(sql), "--slow", 0).code)
  end)

  for seed = 1, math.max(1, core.scaled(8)) do
    it("stores each row once or not at all under random cancellation, seed " .. seed, function()
      local random, outcomes = storage.random(seed), {}
      db:execute "CREATE TABLE pairs(id)"
      local function insert(id)
        return db:execute("INSERT INTO pairs VALUES (?1), (?1)", id)
      end
      local function transact(id)
        db:transaction(function()
          lull.each({ id, id }, function()
            db:execute("INSERT INTO pairs VALUES (?)", id)
          end)
        end)
        outcomes[id] = 2
      end
      lull.each({ 0, 20, 40 }, function(base)
        for id = base, base + 19 do
          if random(2) == 1 then
            outcomes[id] = 0
            storage.cancel_at_random(random, transact, id)
          elseif storage.cancel_at_random(random, insert, id) then
            outcomes[id] = 2
          end
        end
      end)
      for id = 0, 59 do
        local count = row("SELECT count(*) FROM pairs WHERE id = ?", id)[1]
        assert.equal(outcomes[id] or (count == 0 and 0 or 2), count)
      end
    end)
  end
end)
