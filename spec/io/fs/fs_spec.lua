local calls = require "spec.support.calls"
local command = require "spec.support.command"
local fs = require "lull.fs"
local lull = require "lull"
local process = require "lull.process"
local storage = require "spec.support.storage"

local fails, refuses, shell = calls.fails, calls.refuses, storage.shell

local LARGE = storage.LARGE

describe("lull.fs", function()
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

  local function is_alone()
    return #fs.list(folder.path) == 1
  end

  describe("read", function()
    it("gives every byte", function()
      for _, text in ipairs { "", "\u{feff}a\r\n\0\xff", LARGE:rep(5) } do
        command.write_file(path, text)
        assert.is_true(text == fs.read(path))
      end
    end)

    it("reads a file that claims to be empty, and a device", function()
      assert.matches("^Name:.*\n$", fs.read "/proc/self/status")
      assert.equal("", fs.read "/dev/null")
    end)

    it("names the path that it cannot read", function()
      fails("ENOENT", path, fs.read(path))
      fails("EISDIR", folder.path, fs.read(folder.path))
      fails("ENOENT", "", fs.read "")
    end)

    it("waits for a FIFO's writer without holding a thread", function()
      shell("mkfifo %s", path)
      for _ = 1, 6 do
        assert.equal("timeout", lull.kind(select(2, pcall(lull.timeout, 0.005, fs.read, path))))
      end
      local reader = lull.spawn(fs.read, path)
      process.run { "sh", "-c", 'echo late > "$0"', path }
      assert.equal("late\n", reader:await())
    end)
  end)

  describe("write", function()
    it("creates and replaces, and leaves nothing else", function()
      assert.is_true(fs.write(path, LARGE:rep(5)))
      assert.is_true(LARGE:rep(5) == content())
      assert.is_true(fs.write(path, "a\0b"))
      assert.equal("a\0b", content())
      assert.is_true(fs.write(path, ""))
      assert.equal("", content())
      assert.is_true(is_alone())
    end)

    it("takes the longest name", function()
      assert.is_true(fs.write(folder / ("n"):rep(255), "x"))
      fails("ENAMETOOLONG", "nnn", fs.write(folder / ("n"):rep(5000), "x"))
    end)

    it("keeps the permissions and the owner", function()
      for _, mode in ipairs { "600", "755", "666", "2750" } do
        local before = shell(
          "touch %s; chown 12:34 %s; chmod %s %s; stat -c '%%a %%u %%g' %s",
          path,
          path,
          mode,
          path,
          path
        )
        assert.is_true(fs.write(path, mode))
        assert.equal(before, shell("stat -c '%%a %%u %%g' %s", path))
      end
    end)

    it("gives a new file the permissions that the umask allows", function()
      assert.equal(
        "640\n",
        storage.script(path, "umask 027;", 'fs.write(path, "x")', '; stat -c %a "$FILE"').stdout
      )
    end)

    it("refuses a read-only file where the shell does", function()
      shell("echo old > %s; chmod 444 %s", path, path)
      local is_writable = command.run({ "test", "-w", path }).code == 0
      assert.equal(not is_writable and "EACCES" or nil, (select(3, fs.write(path, "new"))))
      assert.equal(is_writable and "new" or "old\n", content())
    end)

    it("writes through symbolic links, even to a file that is not there yet", function()
      shell(
        'cd %s; mkdir sub; ln -s ../target sub/second; ln -s "$PWD/sub/second" %s',
        folder.path,
        path
      )
      for _, text in ipairs { "created", "replaced" } do
        assert.is_true(fs.write(path, text))
        assert.equal(text, command.read_file(folder / "target"))
        shell("test -L %s -a -L %s", path, folder / "sub/second")
      end
    end)

    it("names the path that it cannot write", function()
      shell("ln -s %s %s", path, path)
      fails("ELOOP", path, fs.write(path, "x"))
      fails("ENOENT", folder / "no/file", fs.write(folder / "no/file", "x"))
      fails("EISDIR", folder.path, fs.write(folder.path, "x"))
      assert.is_true(is_alone())
    end)

    it("writes to a FIFO in place, once it has a reader", function()
      shell("mkfifo %s", path)
      assert.equal(
        "timeout",
        lull.kind(select(2, pcall(lull.timeout, 0.005, fs.write, path, "lost")))
      )
      local writer = lull.spawn(fs.write, path, LARGE)
      assert.is_true(LARGE == process.run({ "cat", path }).stdout)
      assert.is_true(writer:await())
      assert.equal("fifo", fs.stat(path).type)
    end)

    it("does not replace the file that a descriptor stands for", function()
      local result = storage.script(
        path,
        "",
        'assert(fs.write("/proc/self/fd/1", "one\\n")) print "two"',
        '>> "$FILE"'
      )
      assert.equal(0, result.code, result.stderr)
      assert.equal("one\ntwo\n", content())
    end)

    it("leaves the old file whole when there is no room for the new", function()
      command.write_file(path, "old")
      local result =
        storage.script(path, "ulimit -f 100;", 'print(fs.write(path, ("x"):rep(1 << 20)))')
      assert.matches("^nil\t.*txt: .*\tEFBIG\n$", result.stdout)
      assert.equal("old", content())
      assert.is_true(is_alone())
    end)

    it("leaves a whole file when the program is killed", function()
      command.write_file(path, "old")
      local source = ([[
        local text = ("x"):rep(1 << 23)
        while true do require("lull.fs").write(%q, text) end]]):format(path)
      local child <close> = assert(process.spawn { command.lull, "-e", source })
      calls.eventually(function()
        return not is_alone()
      end)
      child:kill "KILL"
      child:wait()
      assert.is_true(content() == "old" or content() == ("x"):rep(1 << 23))
    end)

    it("shows a reader only whole files", function()
      local texts = { [LARGE] = true, [LARGE:reverse() .. "longer"] = true }
      fs.write(path, LARGE)
      lull.group(function(group)
        for text in pairs(texts) do
          for _ = 1, 3 do
            group:spawn(fs.write, path, text)
            group:spawn(function()
              assert.is_true(texts[fs.read(path)])
            end)
          end
        end
      end)
    end)

    it(
      "that is cancelled leaves a whole file and no draft, though its data is collected",
      function()
        command.write_file(path, "old")
        local piece = ("x"):rep(1 << 20)
        local writer = lull.spawn(function()
          while true do
            fs.write(path, piece:rep(16))
          end
        end)
        calls.eventually(function()
          return not is_alone()
        end)
        writer:cancel()
        calls.eventually(function()
          collectgarbage()
          return writer:done() and is_alone()
        end)
        assert.is_true(content() == "old" or content() == piece:rep(16))
      end
    )
  end)

  describe("append", function()
    it("creates the file and adds to it", function()
      assert.is_true(fs.append(path, "one\0"))
      assert.is_true(fs.append(path, 2))
      assert.equal("one\0002", content())
    end)

    it("does not mix what tasks add at once", function()
      lull.each({ "a", "b", "c", "d" }, function(letter)
        assert(fs.append(path, letter:rep(300000)))
      end)
      for _, letter in ipairs { "a", "b", "c", "d" } do
        assert.equal(300000, #content():match(letter .. "+"))
      end
    end)

    it("reports a full disk", function()
      fails("ENOSPC", "/dev/full", fs.append("/dev/full", "x"))
    end)
  end)

  describe("stat", function()
    it("agrees with the stat command", function()
      shell("printf 12345 > %s; chmod 640 %s; touch -d @1000000000.5 %s", path, path, path)
      local status = assert(fs.stat(path))
      assert.same(
        { "file", 5, 1000000000.5, 1000000000.5 },
        { status.type, status.size, status.mtime, status.atime }
      )
      local summary = ("%o %d %d %d\n"):format(
        status.mode,
        status.uid,
        status.gid,
        status.ctime // 1
      )
      assert.equal(shell("stat -c '%%a %%u %%g %%Z' %s", path), summary)
    end)

    it("follows a link unless told not to", function()
      shell("ln -s . %s", path)
      assert.equal("directory", fs.stat(path).type)
      assert.equal("link", fs.stat(path, { follow = false }).type)
      assert.equal("device", fs.stat("/dev/null").type)
      fails("ENOENT", folder / "none", fs.stat(folder / "none"))
    end)
  end)

  it("list gives sorted names", function()
    assert.same({}, fs.list(folder.path))
    shell("cd %s; touch b .hidden 'a\nb' Z я; mkdir sub", folder.path)
    assert.same({ ".hidden", "Z", "a\nb", "b", "sub", "я" }, fs.list(folder.path))
    fails("ENOTDIR", folder / "b", fs.list(folder / "b"))
  end)

  it("mkdir makes a folder, or all that are missing", function()
    assert.is_true(fs.mkdir(path))
    fails("EEXIST", path, fs.mkdir(path))
    fails("ENOENT", path .. "/a/b", fs.mkdir(path .. "/a/b"))
    lull.each({ "/a/b//c/", "/a/b/c", "/a/d", "" }, function(rest)
      assert.is_true(fs.mkdir(path .. rest, { parents = true }))
    end)
    shell("test -d %s/a/b/c -a -d %s/a/d; touch %s/file", path, path, path)
    fails("EEXIST", "file", fs.mkdir(path .. "/file", { parents = true }))
    fails("ENOTDIR", "file", fs.mkdir(path .. "/file/a/b", { parents = true }))
  end)

  it("remove takes a file or an empty folder, or a tree without following links", function()
    shell("cd %s; mkdir -p kept empty tree/a/b; touch kept/f file tree/a/f", folder.path)
    shell("ln -s ../../kept %s", folder / "tree/a/link")
    assert.is_true(fs.remove(folder / "file"))
    assert.is_true(fs.remove(folder / "empty"))
    fails("ENOENT", folder / "file", fs.remove(folder / "file"))
    fails("ENOTEMPTY", folder / "tree", fs.remove(folder / "tree"))
    fails("ENOTEMPTY", "..", fs.remove(folder / "tree/..", { recursive = true }))
    fails("ENOTDIR", "link/", fs.remove(folder / "tree/a/link/", { recursive = true }))
    assert.is_true(fs.remove(folder / "tree", { recursive = true }))
    assert.equal("kept\nkept/f\n", shell("cd %s; find *", folder.path))
  end)

  it("rename replaces the target, and names both paths when it fails", function()
    command.write_file(folder / "new", "new")
    command.write_file(path, "old")
    assert.is_true(fs.rename(folder / "new", path))
    assert.equal("new", content())
    fails("ENOENT", folder / "new -> " .. path, fs.rename(folder / "new", path))
  end)

  for name, second in pairs {
    read = false,
    write = "data",
    append = "data",
    open = "w",
    stat = false,
    list = false,
    mkdir = false,
    remove = false,
    rename = "",
  } do
    it(name .. " can be cancelled, and does nothing in a cancelled scope", function()
      lull.group(function(group)
        group:cancel()
        fs[name](path, second or nil)
        error "the call returned"
      end)
      assert.same({}, fs.list(folder.path))
      calls.cancel(fs[name], folder / "no/file", second or nil)
    end)

    it(name .. " refuses what is no path", function()
      refuses("bad argument #1 to '" .. name .. "'", fs[name], nil, second or nil)
      refuses("bad argument #1 to '" .. name .. "'", fs[name], path .. "\0", second or nil)
    end)
  end

  it("refuses other bad arguments", function()
    refuses("bad argument #2 to 'write'", fs.write, path)
    refuses("bad argument #2 to 'append'", fs.append, path, {})
    refuses("bad argument #2 to 'rename'", fs.rename, path)
    for _, mode in ipairs { "", "rw", "x", "rx" } do
      refuses("invalid mode '" .. mode .. "'", fs.open, path, mode)
    end
    refuses("unknown option 'all'", fs.stat, path, { all = true })
    refuses("unknown option 'all'", fs.mkdir, path, { all = true })
    refuses("unknown option 'all'", fs.remove, path, { all = true })
    assert.same({}, fs.list(folder.path))
  end)
end)
