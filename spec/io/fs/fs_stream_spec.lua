local calls = require "spec.support.calls"
local command = require "spec.support.command"
local fs = require "lull.fs"
local lull = require "lull"
local process = require "lull.process"
local storage = require "spec.support.storage"

local fails, refuses, shell = calls.fails, calls.refuses, storage.shell

local LARGE = storage.LARGE

describe("a stream of lull.fs", function()
  local folder, path

  before_each(function()
    folder = command.folder()
    path = folder / "мой файл.txt"
  end)

  after_each(function()
    local _ <close> = folder
  end)

  local function content()
    return command.read_file(path)
  end

  describe("open", function()
    it("reads lines, pieces and the end", function()
      command.write_file(path, "one\r\ntwo\n" .. LARGE .. "last")
      local file <close> = assert(fs.open(path))
      assert.equal("one", file:read_line())
      assert.equal("tw", file:read(2))
      assert.equal("o\n", file:read_exactly(2))
      assert.is_true(LARGE == file:read_exactly(#LARGE))
      assert.equal("last", file:read_line())
      fails("EOF", path, file:read())
      assert.equal("", file:read_all())
    end)

    it("sees a file grow after its end", function()
      command.write_file(path, "")
      local file <close> = assert(fs.open(path, "rb"))
      fails("EOF", path, file:read())
      fs.append(path, "more")
      assert.equal("more", file:read())
    end)

    it("has the bytes in the file when a write returns", function()
      local file <close> = assert(fs.open(path, "w"))
      assert.is_true(file:write("a", "", LARGE, 1, LARGE))
      assert.is_true("a" .. LARGE .. "1" .. LARGE == content())
    end)

    it("treats each mode as io.open does", function()
      local function exercise(open, mode)
        command.write_file(path, "0123456789")
        local file <close> = assert(open(path, mode))
        local first = file:read(3)
        file:seek "cur"
        local has_written = file:write "ab" ~= nil
        file:close()
        return { first, has_written, content() }
      end
      for _, mode in ipairs { "r", "w", "a", "r+", "w+", "a+", "r+b" } do
        assert.same(exercise(io.open, mode), exercise(fs.open, mode), mode)
      end
    end)

    it("refuses a file that exists in mode wx", function()
      assert(fs.open(path, "wx")):close()
      fails("EEXIST", path, fs.open(path, "wx"))
    end)

    it("says what fails", function()
      fails("ENOENT", path, fs.open(path))
      fails("EISDIR", folder.path, fs.open(folder.path))
      local output <close> = assert(fs.open(path, "w"))
      fails("EBADF", "not open for reading", output:read())
      local input <close> = assert(fs.open(path))
      fails("EBADF", "not open for writing", input:write "x")
      local full <close> = assert(fs.open("/dev/full", "w"))
      fails("ENOSPC", "/dev/full", full:write "x")
    end)

    it("writes where reading has got to, and reads on after it", function()
      command.write_file(path, LARGE)
      local file <close> = assert(fs.open(path, "r+"))
      file:read_line()
      file:write "overwrite\n"
      assert.equal("000000003", file:read_line())
      assert.is_true(LARGE:gsub("000000002", "overwrite") == content())
    end)

    it("keeps the bytes of a cancelled read, and finishes a cancelled write", function()
      command.write_file(path, LARGE)
      local file <close> = assert(fs.open(path, "a+"))
      calls.cancel(file.read_all, file)
      assert.is_true(LARGE == file:read_all())
      calls.cancel(file.write, file, LARGE)
      assert.is_true(file:close())
      assert.is_true(LARGE .. LARGE == content())
    end)

    it("wakes a reader when it is closed, and gives its descriptor back", function()
      command.write_file(path, LARGE)
      local file = assert(fs.open(path))
      local reader = lull.spawn(file.read_all, file)
      lull.spawn(file.close, file)
      fails("EBADF", "closed", reader:await())
      fails("EBADF", "closed", file:seek())
      calls.cancel(fs.open, path)
      local pid = fs.read("/proc/self/stat"):match "%d+"
      calls.eventually(function()
        return not shell("ls -l /proc/%s/fd/ || true", pid):find(folder.path, 1, true)
      end)
    end)
  end)

  describe("seek", function()
    local file

    before_each(function()
      command.write_file(path, LARGE)
      file = assert(fs.open(path, "r+"))
    end)

    after_each(function()
      file:close()
    end)

    it("counts from the start, the place reached or the end", function()
      file:read_line()
      assert.equal(10, file:seek())
      assert.equal(30, file:seek("cur", 20))
      assert.equal("000000004", file:read_line())
      assert.equal(#LARGE - 10, file:seek("end", -10))
      assert.equal("000100000\n", file:read_all())
      assert.equal(0, file:seek "set")
      assert.equal("000000001", file:read_line())
    end)

    it("goes past 4 GiB", function()
      assert.equal(1 << 33, file:seek("set", 1 << 33))
      file:write "x"
      assert.equal((1 << 33) + 1, fs.stat(path).size)
    end)

    it("comes after a read or write that is under way", function()
      calls.cancel(file.read, file)
      assert.equal(0, file:seek())
      calls.cancel(file.write, file, LARGE, "tail")
      assert.equal(#LARGE + 4, file:seek())
    end)

    it("fails without moving", function()
      file:read_line()
      fails("EINVAL", path, file:seek("cur", -11))
      fails("EINVAL", path, file:seek("cur", math.mininteger))
      refuses("'set', 'cur' or 'end' expected", file.seek, file, "start")
      assert.equal("000000002", file:read_line())
    end)

    it("fails on a pipe", function()
      local child <close> = assert(process.spawn({ "true" }, { stdout = "pipe" }))
      fails("ESPIPE", "stdout of true", child.stdout:seek "set")
    end)

    it("can be cancelled", function()
      local writer = lull.spawn(file.write, file, LARGE)
      calls.cancel(file.seek, file, "set")
      writer:await()
      assert.equal(#LARGE, file:seek())
    end)
  end)

  describe("the standard streams", function()
    local echo = [[for line in fs.stdin:lines() do assert(fs.stdout:write(line, "\n")) end]]
    local copy = "assert(fs.stdout:write(assert(fs.stdin:read_all())))"

    it("work on files and pipes", function()
      command.write_file(path, LARGE)
      assert.is_true(LARGE == storage.script(path, "", copy, '< "$FILE"').stdout)
      assert.is_true(LARGE == storage.script(path, 'cat "$FILE" |', copy, "| cat").stdout)
      assert.equal("a\nb\n", storage.script(path, "printf 'a\\r\\nb' |", echo).stdout)
      assert.same(
        { code = 0, stdout = "", stderr = "" },
        storage.script(path, "", echo, "< /dev/null")
      )
    end)

    it("work on a terminal", function()
      command.write_file(
        path,
        [[
        local fs = require "lull.fs"
        fs.stdout:write("got ", fs.stdin:read_line(), "\n")]]
      )
      local line = command.quote(command.lull) .. " " .. command.quote(path)
      assert.matches(
        "got typed\r\n",
        command.run({ "script", "-qec", line, "/dev/null" }, "typed\n").stdout
      )
    end)

    it("keep their order with print, and leave it working when closed", function()
      local source =
        'print "a" fs.stdout:write "b\\n" fs.stdout:close() print "c" fs.stderr:write "d"'
      for _, after in ipairs { "", "| cat" } do
        assert.same(
          { code = 0, stdout = "a\nb\nc\n", stderr = "d" },
          storage.script(path, "", source, after)
        )
      end
    end)

    it("are never made non-blocking for others", function()
      local result = storage.script(
        path,
        "echo |",
        [[
        fs.stdin:read_line()
        fs.stdout:write "flags:"
        for descriptor = 0, 1 do
          local flags = fs.read("/proc/self/fdinfo/" .. descriptor):match "flags:%s*(%d+)"
          io.write(" ", tonumber(flags, 8) & tonumber("4000", 8))
        end]],
        "| cat"
      )
      assert.equal("flags: 0 0", result.stdout)
    end)

    it("do not block the loop while the other side is silent", function()
      local source = [[
        local fs, lull = require "lull.fs", require "lull"
        local _, reading = pcall(lull.timeout, 0.01, fs.stdin.read, fs.stdin)
        local _, writing = pcall(lull.timeout, 0.01, fs.stdout.write, fs.stdout, ("x"):rep(1 << 22))
        fs.stderr:write(reading.kind, " ", writing.kind)]]
      local options = { stdin = "pipe", stdout = "pipe", stderr = "pipe" }
      local child <close> =
        assert(process.spawn({ command.lull, "--slow", 0, "-e", source }, options))
      assert.equal("timeout timeout", child.stderr:read_all())
      assert.equal(0, child:wait().code)
    end)

    it("report a reader that has left", function()
      local source =
        'repeat until not fs.stdout:write "y\\n" io.stderr:write((select(3, fs.stdout:write "y")))'
      assert.equal("EPIPE", storage.script(path, "", source, "| head -1").stderr)
    end)
  end)

  for _, ending in ipairs { "return", "os.exit(0)", "os.exit(0, true)" } do
    it("lets a script with operations in flight end cleanly by " .. ending, function()
      command.write_file(path, LARGE)
      local result = storage.script(path, "", [[
        local file, output = assert(fs.open(path)), assert(fs.open(path .. ".out", "w"))
        local text = ("x"):rep(1 << 23)
        for _, job in ipairs {
          { file.read_all, file }, { output.write, output, text }, { fs.read, path },
          { fs.write, path .. ".new", text }, { fs.open, path }, { fs.list, "/" },
        } do
          lull.spawn({ daemon = true }, table.unpack(job))
        end
        lull.sleep(0)
      ]] .. ending)
      assert.same({ code = 0, stdout = "", stderr = "" }, result)
    end)
  end
end)
