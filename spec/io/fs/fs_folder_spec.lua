local calls = require "spec.support.calls"
local command = require "spec.support.command"
local core = require "spec.support.core"
local fs = require "lull.fs"
local lull = require "lull"
local storage = require "spec.support.storage"

local fails, shell = calls.fails, storage.shell

describe("lull.fs", function()
  local folder, path

  before_each(function()
    folder = command.folder()
    path = folder / "мой файл.txt"
  end)

  after_each(function()
    local _ <close> = folder
  end)

  describe("walk", function()
    local function walked(root, visit)
      local seen = {}
      for entry, kind in assert(fs.walk(root)) do
        seen[#seen + 1] = entry:sub(#folder.path + 2) .. ":" .. kind
        if visit then visit(entry) end
      end
      return table.concat(seen, " ")
    end

    it("gives all that is below, and follows no link", function()
      assert.equal("", walked(folder.path))
      shell("cd %s; mkdir -p a/b я; touch a/b/f .h; ln -s .. a/up; mkfifo p", folder.path)
      local all = ".h:file a:directory a/b:directory a/b/f:file a/up:link p:fifo я:directory"
      assert.equal(all, walked(folder.path))
      assert.equal(all, walked(folder.path .. "/"))
    end)

    it("passes over a folder that has gone or become a link since it was given", function()
      shell("cd %s; mkdir a b c; touch a/f b/f c/f", folder.path)
      local seen = walked(folder.path, function(entry)
        if entry == folder / "a" then shell("rm -r %s", entry) end
        if entry == folder / "b" then shell("rm -r %s; ln -s c %s", entry, entry) end
      end)
      assert.equal("a:directory b:directory c:directory c/f:file", seen)
    end)

    it("loses nothing to a cancellation", function()
      shell("cd %s; mkdir a; touch a/f", folder.path)
      local entries = assert(fs.walk(folder.path))
      entries()
      calls.cancel(entries)
      assert.same({ folder / "a/f", "file" }, { entries() })
    end)

    it("names a folder that it cannot read", function()
      fails("ENOENT", path, fs.walk(path))
      calls.refuses("bad argument #1 to 'walk'", fs.walk)
      calls.refuses("bad argument #1 to 'walk'", fs.walk, "a\0")
      local name = ("n"):rep(250)
      shell("cd %s; mkdir -p %s", folder.path, (name .. "/"):rep(17))
      assert.matches("nnn: name too long", core.raised(walked, folder.path))
    end)

    it("and list let other tasks run in a large folder", function()
      shell("cd %s; seq 4200 | xargs touch", folder.path)
      for _, call in ipairs { walked, fs.list } do
        local switches = lull.stats().switches
        call(folder.path)
        assert.is_true(lull.stats().switches - switches >= 3)
      end
    end)
  end)

  describe("temp_dir", function()
    it("gives a private folder that close removes", function()
      local first, second = assert(fs.temp_dir()), assert(fs.temp_dir())
      assert.are_not.equal(first.path, second.path)
      assert.equal(tonumber("700", 8), fs.stat(first.path).mode)
      command.write_file(path, "kept")
      shell("cd %s; mkdir a; touch a/f; ln -s %s link", first.path, folder.path)
      assert.is_true(first:close())
      assert.is_true(first:close())
      fails("ENOENT", first.path, fs.stat(first.path))
      assert.equal("kept", fs.read(path))
      fs.remove(second.path)
      assert.is_true(second:close())
    end)

    it("is removed when its task is cancelled, at any moment", function()
      local result = storage.script(
        folder.path,
        'TMPDIR="$FILE/"',
        [[for round = 0, 30 do
            lull.try(lull.timeout, round * 2e-5, function()
              local folder <close> = assert(fs.temp_dir())
              assert(folder.path:find(path .. "/lull-", 1, true))
              assert(fs.mkdir(folder.path .. "/a"))
              lull.sleep(60)
            end)
          end
          io.write(#fs.list(path))]]
      )
      assert.same({ code = 0, stdout = "0", stderr = "" }, result)
    end)

    it("names the place where it cannot be made", function()
      local result = storage.script(path, 'TMPDIR="$FILE"', "print(fs.temp_dir())")
      assert.matches("^nil\t.*txt/lull%-X+: .*\tENOENT\n$", result.stdout)
    end)
  end)

  describe("watch", function()
    local function expect(watcher, ...)
      assert.same({ ... }, { lull.timeout(60, watcher.wait, watcher) })
    end

    it("tells of a folder's entries, but not of drafts", function()
      local watcher <close> = assert(fs.watch(folder.path))
      fs.write(path, "new")
      expect(watcher, path, "changed")
      fs.append(path, "more")
      fs.rename(path, folder / "other")
      fs.remove(folder / "other")
      expect(watcher, path, "changed")
      expect(watcher, path, "removed")
      expect(watcher, folder / "other", "changed")
      expect(watcher, folder / "other", "removed")
    end)

    it("tells of one file alone, however often it is replaced", function()
      shell("touch %s; ln -s %s %s", path, path, folder / "link")
      for _, name in ipairs { path, folder / "link" } do
        local watcher <close> = assert(fs.watch(name))
        for _ = 1, 2 do
          fs.write(folder / "other", "")
          fs.remove(path)
          expect(watcher, name, "removed")
          fs.write(path, "")
          expect(watcher, name, "changed")
        end
      end
    end)

    it("ends when the folder has gone", function()
      fails("ENOENT", path, fs.watch(path))
      fs.mkdir(path)
      local watcher <close> = assert(fs.watch(path))
      fs.remove(path)
      expect(watcher, path, "removed")
      fails("ENOENT", path, watcher:wait())
    end)

    it("gives each event to one of its waiters, and none to one that is cancelled", function()
      local watcher <close> = assert(fs.watch(folder.path))
      local tasks = {}
      for index = 1, 4 do
        tasks[index] = lull.spawn(watcher.wait, watcher)
      end
      lull.sleep(0)
      shell("cd %s; mkdir a b", folder.path)
      tasks[1]:cancel()
      assert.same({ folder / "a", folder / "b" }, { tasks[2]:await(), (tasks[3]:await()) })
      watcher:close()
      fails("EBADF", "the watcher is closed", tasks[4]:await())
    end)

    it("says when events were lost", function()
      local most = tonumber(fs.read "/proc/sys/fs/inotify/max_queued_events")
      local a <close> = assert(io.open(path, "w"))
      local b <close> = assert(io.open(folder / "b", "w"))
      local watcher <close> = assert(fs.watch(path))
      for _ = 0, most // 2 do
        assert(a:write "x" and a:flush() and b:write "x" and b:flush())
      end
      lull.timeout(60, function()
        repeat
          local _, event = assert(watcher:wait())
        until event == "overflow"
      end)
    end)
  end)
end)
