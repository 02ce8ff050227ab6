-- With no threads or descriptors left, work off the loop fails with the true code, and recovers.
local command = require "spec.support.command"

-- Calls each of `calls` before and after `relieve`, and prints how it went.
local TRY_ALL = [[
  local fs, net, process = require "lull.fs", require "lull.net", require "lull.process"
  local sqlite = require "lull.sqlite"
  local function try_all(calls, relieve)
    for _, call in ipairs(calls) do
      local ok, result, _, code = pcall(table.unpack(call))
      io.write(ok and tostring(code) or result.code, " ")
    end
    relieve()
    for _, call in ipairs(calls) do assert(call[1](table.unpack(call, 2))) end
  end
]]

-- pthread_create fails while the file named by $NO_THREADS exists.
local NO_THREADS = [[
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
int pthread_create(void *thread, void *attributes, void *run, void *argument) {
  int (*real)(void *, void *, void *, void *) = dlsym(RTLD_NEXT, "pthread_create");
  return access(getenv("NO_THREADS"), F_OK) == 0 ? EAGAIN : real(thread, attributes, run, argument);
}]]

describe("work off the loop", function()
  it("gives EMFILE without descriptors, even at a library's first use", function()
    local source = TRY_ALL
      .. [[
      local files = {}
      repeat files[#files + 1] = io.open "/dev/null" or false until not files[#files]
      try_all({
        { require("lull").to_process, math.abs, 1 },
        { process.spawn, { "true" } },
        { sqlite.open, ":memory:" },
      }, function() for index = 1, #files - 1 do files[index]:close() end end)]]
    local line = ("ulimit -n 64; exec %s --slow 0 -e %s"):format(
      command.lull,
      command.quote(source)
    )
    assert.same({ code = 0, stdout = ("EMFILE "):rep(3), stderr = "" }, command.shell(line))
  end)

  it("gives EAGAIN without threads", function()
    local folder <close> = command.folder()
    command.write_file(folder / "mock.c", NO_THREADS)
    assert.equal(
      0,
      command.run({ "cc", "-shared", "-fPIC", folder / "mock.c", "-o", folder / "mock.so" }).code
    )
    local source = TRY_ALL
      .. [[
      io.open(os.getenv "NO_THREADS", "w"):close()
      try_all({
        { require("lull").to_thread, math.abs, 1 },
        { require("lull").to_process, math.abs, 1 },
        { fs.stat, "." },
        { net.resolve, "localhost" },
        { process.spawn, { "true" } },
        { sqlite.open, ":memory:" },
      }, function() os.remove(os.getenv "NO_THREADS") end)]]
    local line = 'ASAN_OPTIONS="$ASAN_OPTIONS:verify_asan_link_order=0" '
      .. 'NO_THREADS=%s LD_PRELOAD="$LD_PRELOAD %s" %s --slow 0 -e %s'
    local result = command.shell(
      line:format(folder / "flag", folder / "mock.so", command.lull, command.quote(source))
    )
    assert.same({ code = 0, stdout = ("EAGAIN "):rep(6), stderr = "" }, result)
  end)
end)
