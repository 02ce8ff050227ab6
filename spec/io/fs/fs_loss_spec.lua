-- What lull.fs was given is stored, or reported lost: on a full disk, under cancellation, and at
-- the system's limits.
local calls = require "spec.support.calls"
local command = require "spec.support.command"
local core = require "spec.support.core"
local fs = require "lull.fs"
local lull = require "lull"
local process = require "lull.process"
local skip = require "spec.support.skip"
local storage = require "spec.support.storage"

local shell = storage.shell

local it_with_mounts = skip.without("mounts", command.shell("unshare -rm true").code == 0)

describe("lull.fs", function()
  local folder, path

  before_each(function()
    folder = command.folder()
    path = folder / "мой файл.txt"
  end)

  after_each(function()
    local _ <close> = folder
  end)

  local function output(before, source, after)
    local result = storage.script(path, before, source, after)
    assert.equal(0, result.code, result.stderr)
    return result.stdout
  end

  -- Files can hold 100 KiB.
  local LIMITED = "ulimit -f 100;"

  describe("write", function()
    local it_untraced = skip.under("sanitizer", "a sanitizer cannot run under strace")
    it_untraced("syncs the file, renames it, and syncs the folder", function()
      local trace = "strace -f -y -e trace=/^rename,fsync -o /dev/stdout"
      local log = output(trace, 'assert(fs.write(path, "x"))')
      local synced = log:match "fsync%(%d+<[^\n]*%.tmp>.*rename.*fsync%(%d+<(.-)>"
      assert.equal(shell("realpath %s", folder.path), synced .. "\n")
    end)

    it("keeps extended attributes", function()
      shell("touch %s; setfattr -n user.a -v one %s; setfattr -n user.b %s", path, path, path)
      assert.is_true(fs.write(path, "new"))
      assert.matches('user.a="one"\nuser.b', shell("getfattr --absolute-names -d %s", path))
    end)

    it_with_mounts("reaches a file that is mounted by itself, in a read-only folder", function()
      shell("cd %s; echo 'old and long' > outer; mkdir box; touch box/inner", folder.path)
      local mounts = "mount --bind box box && mount -o remount,bind,ro box && "
        .. 'mount --bind outer box/inner && exec "$@"'
      local before = ("%s cd %s; unshare -rm sh -c %s sh"):format(
        LIMITED,
        command.quote(folder.path),
        command.quote(mounts)
      )
      local source = [[
        for _, text in ipairs { "new", ("x"):rep(1 << 20), "longer" } do
          local written, _, code = fs.write("box/inner", text)
          print(written or code, fs.read "outer")
        end]]
      assert.equal("true\tnew\nEFBIG\tnew\ntrue\tlonger\n", output(before, source))
    end)
  end)

  describe("a standard stream that is named by its path", function()
    local SOURCE = [[
      print "1"
      assert(fs.write("/dev/stdout", "2\n"))
      assert(fs.append("/dev/fd/1", "3\n"))
      print "4"
      local file <close> = assert(fs.open("/proc/self/fd/1", "w"))
      assert(file:write "5\n")
      print "6"]]

    for redirection, kept in pairs { [">>"] = "0\n", [">"] = "", ["| cat >"] = "" } do
      it("is still that stream under " .. redirection, function()
        command.write_file(path, "0\n")
        output("", SOURCE, redirection .. ' "$FILE"')
        assert.equal(kept .. "1\n2\n3\n4\n5\n6\n", fs.read(path))
      end)
    end

    it("is not written to if it is the input", function()
      command.write_file(path, "input")
      local source = 'print(select(3, fs.write("/dev/stdin", "x")), fs.read "/dev/stdin")'
      assert.equal("EBADF\tinput\n", output("", source, '< "$FILE"'))
    end)

    it("gets whole records from tasks that append at once", function()
      local source = [[
        lull.each({ "a", "b", "c" }, function(letter)
          assert(fs.append("/dev/stdout", letter:rep(200000)))
        end)]]
      local text = output("", source, "| cat")
      for letter in ("abc"):gmatch "." do
        assert.equal(200000, #text:match(letter .. "+"))
      end
    end)
  end)

  it("append leaves no part of a record that does not fit, and all of those that do", function()
    local source = [[
      local count = 0
      lull.each({ 10, 200000, 10, 200000, 10, 200000 }, function(size)
        for _ = 1, 20 do
          if fs.append(path, ("x"):rep(size)) then count = count + size end
        end
      end)
      print(count, fs.stat(path).size)]]
    assert.equal("600\t600\n", output(LIMITED, source))
  end)

  describe("a file", function()
    it("can be written again once there is room", function()
      local source = [[
        local file = assert(fs.open(path, "a"))
        print((select(3, file:write(("x"):rep(1 << 20)))))
        assert(io.open(path, "w")):close()
        print(file:write "again", file:close(), fs.read(path))]]
      assert.equal("EFBIG\ntrue\ttrue\tagain\n", output(LIMITED, source))
    end)

    for _, call in ipairs { 'write ""', "sync()", "close()" } do
      it("reports the loss of a cancelled write once, by " .. call, function()
        local source = [[
          local file = assert(fs.open(path, "w"))
          lull.group(function(group)
            group:spawn(file.write, file, ("x"):rep(1 << 20))
            group:spawn(group.cancel, group)
          end)
          print(select(3, file:%s), file:close())]]
        assert.equal("EFBIG\ttrue\n", output(LIMITED, source:format(call)))
      end)
    end

    it("is synced after the writes before it", function()
      local file <close> = assert(fs.open(path, "w"))
      calls.cancel(file.write, file, storage.LARGE)
      assert.is_true(file:sync())
      assert.is_true(storage.LARGE == command.read_file(path))
      calls.cancel(file.sync, file)
      file:close()
      calls.fails("EBADF", "closed", file:sync())
      calls.refuses("to 'sync'", file.sync, {})
      local child <close> = assert(process.spawn({ "cat" }, { stdin = "pipe" }))
      calls.fails("EINVAL", "only a file", child.stdin:sync())
    end)
  end)

  it("gives EMFILE with no descriptors left, and works again later", function()
    local source = [[
      local sqlite = require "lull.sqlite"
      local parent = path:match "^(.*)/"
      local calls = { { fs.write, path, "x" }, { fs.append, path, "x" }, { fs.read, path },
        { fs.open, path }, { fs.list, parent }, { fs.walk, parent }, { fs.watch, parent },
        { fs.write, "/dev/stderr", "" }, { sqlite.open, path .. ".db" } }
      for _, call in ipairs(calls) do
        lull.sleep(0.01)
        local held = {}
        repeat
          local file = io.open "/dev/null"
          held[#held + 1] = file
        until not file
        local result, message, code = call[1](table.unpack(call, 2))
        assert(code == "EMFILE", message)
        while not result do
          table.remove(held):close()
          result, message, code = call[1](table.unpack(call, 2))
          assert(result or code == "EMFILE", message)
        end
        call.result = result
        for _, file in ipairs(held) do file:close() end
      end
      print(#fs.list(parent), fs.read(path))]]
    assert.equal("2\txx\n", output("ulimit -n 64;", source))
  end)

  local it_unsanitized = skip.under("sanitizer", "a sanitizer needs more address space")
  it_unsanitized("gives ENOMEM for a file that is larger than memory", function()
    for _, size in ipairs { "150M", "2G" } do
      shell("truncate -s %s %s", size, path)
      local source = 'print(select(3, fs.read(path)), fs.read "/dev/null")'
      assert.equal("ENOMEM\t\n", output("ulimit -v 280000; MALLOC_ARENA_MAX=1", source))
    end
  end)

  describe("under random cancellation", function()
    local SIZES = { 1, 100, 5000, 70000, 300000 }

    local function record(number)
      return ("<%d:%s>"):format(number, ("x"):rep(SIZES[number % #SIZES + 1]))
    end

    -- Checks that `text` is whole records, each once, among them all that were confirmed.
    local function check_records(text, confirmed)
      local found, pieces = {}, {}
      for number in text:gmatch "<(%d+):" do
        number = tonumber(number)
        assert.is_nil(found[number])
        found[number], pieces[#pieces + 1] = true, record(number)
      end
      assert.is_true(text == table.concat(pieces))
      for number in pairs(confirmed) do
        assert.is_true(found[number])
      end
    end

    local function store_records(random, store)
      local confirmed = {}
      lull.each({ 0, 10, 20 }, function(base)
        for number = base, base + 9 do
          local finished, stored = storage.cancel_at_random(random, store, record(number))
          if finished then confirmed[number] = assert(stored) end
        end
      end)
      return confirmed
    end

    for seed = 1, math.max(1, core.scaled(6)) do
      it("each byte is written once and read once, seed " .. seed, function()
        local random = storage.random(seed)
        local file <close> = assert(fs.open(path, "w+"))
        local confirmed = store_records(random, function(text)
          return file:write(text)
        end)
        assert.equal(0, file:seek "set")
        local pieces = {}
        repeat
          local finished, piece = storage.cancel_at_random(random, file.read, file, random(90000))
          pieces[#pieces + 1] = finished and piece or nil
        until finished and not piece
        assert.is_true(file:close())
        assert.is_true(table.concat(pieces) == fs.read(path))
        check_records(table.concat(pieces), confirmed)
      end)

      it("each appended record is whole, seed " .. seed, function()
        local confirmed = store_records(storage.random(seed), function(text)
          return fs.append(path, text)
        end)
        assert.is_true(fs.append(path, "")) -- waits for one that is still being written
        check_records(fs.read(path), confirmed)
      end)
    end
  end)
end)
