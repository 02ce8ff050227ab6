local command = require "spec.support.command"

local script = command.shell("pwd").stdout:gsub("\n$", "") .. "/scripts/layers.lua"

-- What the check prints about a tree of these files. It must fail exactly when it prints.
local function breaches(files, arguments)
  local folder <close> = command.folder()
  local go = "cd " .. command.quote(folder.path)
  local line = go .. " && mkdir -p runtime bindings"
  for path in pairs(files) do
    line = line .. " " .. path:match "(.*)/"
  end
  assert(os.execute(line))
  for path, text in pairs(files) do
    command.write_file(folder / path, text)
  end
  local result =
    command.shell(("%s && lua5.4 %s %s"):format(go, command.quote(script), arguments or ""))
  assert.same({ result.stdout == "" and 0 or 1, "" }, { result.code, result.stderr })
  return result.stdout
end

local function including(path)
  return ('#include "%s"\n'):format(path)
end

describe("the layer check", function()
  it("allows includes downwards and sideways, and the public header in any binding", function()
    local files = {
      ["runtime/base/list.h"] = "#include <stdio.h>\n",
      ["bindings/lull.h"] = "",
      ["bindings/modules.c"] = including "bindings/core/run.h",
      ["bindings/core/run.h"] = including "runtime/base/list.h" .. including "bindings/lull.h",
      ["bindings/json/parse.cpp"] = including "bindings/core/run.h",
      ["bindings/io/http/url.h"] = "",
      ["bindings/io/http/url.c"] = including "bindings/io/http/url.h",
      ["bindings/io/websocket/frame.c"] = including "bindings/io/http/url.h",
    }
    assert.equal("", breaches(files))
  end)

  for _, line in ipairs {
    '#include "runtime/work/pool.h"',
    "  #  include <runtime/work/pool.h>\r",
    '#include "../work/pool.h"',
  } do
    it("refuses the upward " .. line:gsub("\r", ""), function()
      assert.equal(
        "runtime/base/a.c:3: includes runtime/work/pool.h, which is in a higher layer\n",
        breaches { ["runtime/base/a.c"] = "/* a\nb */\n" .. line, ["runtime/work/pool.h"] = "" }
      )
    end)
  end

  it("keeps the runtime and the public header apart", function()
    local output = breaches {
      ["runtime/work/a.c"] = including "bindings/lull.h",
      ["runtime/base/b.h"] = "",
      ["bindings/lull.h"] = including "runtime/base/b.h",
    }
    assert.matches("runtime/work/a.c:1: includes bindings/lull.h", output, 1, true)
    assert.matches("bindings/lull.h:1: the public header must stand alone", output, 1, true)
  end)

  it("refuses a circle of modules, and shows it", function()
    local output = breaches {
      ["runtime/base/a.h"] = "",
      ["runtime/base/a.c"] = including "b.h",
      ["runtime/base/b.h"] = including "c.h",
      ["runtime/base/c.h"] = including "a.h",
    }
    local expected = "a.c:1: a circle of modules: a -> b -> c -> a\n"
    assert.matches(expected, output:gsub("runtime/base/", ""), 1, true)
  end)

  it("refuses a circle of folders in one layer", function()
    local output = breaches {
      ["bindings/io/fs/a.c"] = including "bindings/io/net/b.h",
      ["bindings/io/net/b.h"] = "",
      ["bindings/io/net/c.c"] = including "bindings/io/fs/d.h",
      ["bindings/io/fs/d.h"] = "",
    }
    local expected = "fs/a.c:1: a circle of folders: fs -> net -> fs\n"
    assert.matches(expected, output:gsub("bindings/io/", ""), 1, true)
  end)

  it("refuses a folder that it does not know", function()
    assert.matches("bindings/io/ftp is no layer", breaches { ["bindings/io/ftp/a.c"] = "" })
  end)

  for _, code in ipairs {
    "loop->now",
    "loop_of(L)->now",
    "loop_find(state_of(task))\n  ->now",
    "task->loop->now",
    "f(loop_of(L)->now)->next",
    "n = (*loop).now",
    "Loop *owner = f(); owner->now",
    "current_loop()->now",
  } do
    it("refuses in a binding " .. code:gsub("\n", ""), function()
      local output = breaches {
        ["bindings/core/a.c"] = code,
        ["runtime/scheduler/a.c"] = code .. "; Loop *current_loop(void);",
      }
      assert.matches("^bindings/core/a.c:1: reads a field of Loop[^\n]*\n$", output)
    end)
  end

  it("lets a binding pass the loop on", function()
    local code = "clock_of(loop)->now; f(L, loop_of(L))->x; uv_loop->data; /* loop->now */"
    assert.equal("", breaches { ["bindings/core/a.c"] = code })
  end)

  it("leaves lua_sethook to its owner", function()
    local code = "lua_sethook(L, NULL, 0, 0);"
    assert.equal(
      "runtime/scheduler/task.c:1: only runtime/scheduler/hook.c may call lua_sethook\n",
      breaches { ["runtime/scheduler/hook.c"] = code, ["runtime/scheduler/task.c"] = code }
    )
  end)

  local linux_only = { "#include <linux/fs.h>", 'opendir("/proc")', "#ifdef __linux__" }
  for name in ("timerfd syscall xattr epoll inotify prctl"):gmatch "%a+" do
    linux_only[#linux_only + 1] = ("#include <sys/%s.h>"):format(name)
  end
  for _, code in ipairs(linux_only) do
    it("leaves to the platform " .. code, function()
      local output = breaches { ["runtime/platform/a.c"] = code, ["runtime/work/a.c"] = code }
      assert.matches("^runtime/work/a.c:1: %S+ is particular to Linux[^\n]*\n$", output)
    end)
  end

  it("tells comments from code, in C and in Lua", function()
    local output = breaches {
      ["runtime/work/a.c"] = [[/* "/proc" */ // lua_sethook
        f('"', "\"/*", "/process"); f("http://", "/proc/self"); /* */]],
      ["bindings/lull/a.lua"] = '-- "/proc"\n--[[\n"/proc" ]] f("--", 1 // 2, "/proc/self")',
    }
    assert.matches("^bindings/lull/a.lua:3: [^\n]*\nruntime/work/a.c:2: [^\n]*\n$", output)
  end)

  it("speaks only of the files that it is given", function()
    local files = { ["runtime/work/a.c"] = "__linux__", ["runtime/work/b.c"] = "" }
    assert.equal("", breaches(files, "runtime/work/b.c"))
    assert.matches("a.c:1:", breaches(files, "runtime/work/a.c"))
  end)
end)
