local command = require "spec.support.command"
local lull = require "lull"
local workers = require "spec.support.workers"

local quote = command.quote

local function kill(pid)
  assert(os.execute("kill -KILL " .. pid))
end

describe("a worker process", function()
  local folder

  before_each(function()
    folder = command.folder()
  end)

  after_each(function()
    local _ <close> = folder
  end)

  it("that is killed fails its own job alone, and is replaced", function()
    local pool <close> = lull.process_pool { size = 2 }
    local victim = lull.spawn(pcall, pool.run, pool, workers.hold, folder / "victim", folder / "go")
    local other = lull.spawn(pool.run, pool, workers.hold, folder / "other", folder / "go")
    local queued = lull.spawn(pool.run, pool, workers.pid)
    local pid = workers.expect(folder / "victim")
    kill(pid)
    local _, err = victim:await()
    assert.equal("worker", lull.kind(err))
    assert.equal(("worker process %s was killed by signal 9 (Killed)"):format(pid), tostring(err))
    assert.is_true(workers.is_reaped(pid))
    assert.not_equal(tonumber(pid), queued:await())
    workers.mark(folder / "go", "went")
    assert.equal("went", other:await())
  end)

  it("that exits says with what status", function()
    for _, status in ipairs { 0, 3 } do
      local _, err = pcall(lull.to_process, os.exit, status)
      assert.equal("worker", lull.kind(err))
      assert.matches("exited with status " .. status, tostring(err))
    end
  end)

  it("that dies while idle is reaped, and fails no job", function()
    local pool <close> = lull.process_pool { size = 1 }
    local pid = pool:run(workers.pid)
    kill(pid)
    workers.poll(workers.is_reaped, pid)
    assert.not_equal(pid, pool:run(workers.pid))
  end)

  it("is killed when its job is cancelled, with what it started", function()
    local pids = folder / "pids"
    local line = "f="
      .. quote(pids)
      .. '; echo $PPID $$ >"$f.part"; mv "$f.part" "$f"; exec sleep 100'
    local task = lull.spawn(lull.to_process, os.execute, line)
    local worker, child = workers.expect(pids):match "(%d+) (%d+)"
    task:cancel()
    assert.equal("cancelled", lull.kind(select(2, pcall(task.await, task))))
    workers.poll(workers.is_reaped, worker)
    workers.poll(workers.is_dead, child)
  end)

  it("ends with its pool", function()
    local pool = lull.process_pool { size = 1 }
    local pid = pool:run(workers.pid)
    assert.not_equal(workers.pid(), pid)
    pool:close()
    workers.poll(workers.is_reaped, pid)
  end)

  it("keeps none of its parent's pipes open", function()
    local pipe = assert(io.popen("timeout 60 cat", "w"))
    local pool <close> = lull.process_pool { size = 1 }
    pool:run(workers.pid)
    assert.is_true((pipe:close()))
  end)

  for _, runner in ipairs { "script", "plain_script" } do
    describe("of a " .. runner, function()
      local function run(source)
        local prelude = 'local workers = require "spec.support.workers" lull.run(function() '
        return command[runner](prelude .. source .. " end)")
      end

      it("prints in order, reads nothing, and spoils no reply", function()
        local result = run [[
          io.write "before "
          print(lull.to_process(function()
            io.write "\0\1inside "
            io.stderr:write "aside"
            return "reply", io.read "a"
          end))]]
        assert.same({ code = 0, stdout = "before \0\1inside reply\t\n", stderr = "aside" }, result)
      end)

      it("is out of reach of a Ctrl-C, so cleanup can use it", function()
        local result = run [[
          local pid = lull.to_process(workers.pid)
          local function group() return io.lines "/proc/self/stat"():match ".*%) %a %d+ (%d+)" end
          print(lull.to_process(group) ~= group())
          local _ <close> = lull.defer(function() print(lull.to_process(workers.pid) == pid) end)
          io.popen("kill -INT " .. workers.pid()):close()
          lull.sleep(math.huge)]]
        assert.equal("true\ntrue\n", result.stdout, result.stderr)
      end)

      for _, ending in ipairs { "return", "os.exit(0)", 'os.execute "kill -KILL $PPID"' } do
        it("does not outlive a parent that ends with " .. ending, function()
          local result = run([[
            local started = arg[0] .. ".started"
            lull.spawn({ daemon = true }, lull.to_process, function()
              workers.mark(started, workers.pid())
              while true do end
            end)
            local pool = lull.process_pool { size = 1 }
            print(workers.expect(started), pool:run(workers.pid))
          ]] .. ending)
          local spinning, idle = result.stdout:match "^(%d+)\t(%d+)\n$"
          assert.is_string(spinning, result.stderr)
          workers.poll(workers.is_dead, spinning)
          workers.poll(workers.is_dead, idle)
        end)
      end
    end)
  end

  describe("is found", function()
    local job = [[local lull = require "lull"
      local _, program = lull.run(pcall, lull.to_process, function()
        return io.popen("readlink /proc/$PPID/exe"):read "l"
      end)
      print(lull.kind(program), program)]]

    -- A copy of the interpreter under another name is, for lull, an unknown C host.
    local function run_in(host, library_folder, search_path)
      local result = command.shell(table.concat({
        "cd " .. quote(folder.path),
        ("mkdir -p %s tools"):format(quote(library_folder)),
        ("cp %s %s"):format(quote(command.build .. "/lull.so"), quote(library_folder)),
        'cp "$(command -v readlink)" tools',
        'cp "$(command -v lua5.4)" ' .. host,
        ("LUA_CPATH=%s PATH=%s ./%s -e %s"):format(
          quote(library_folder .. "/?.so"),
          search_path or "$PWD/tools",
          host,
          quote(job)
        ),
      }, " && "))
      return result.stdout .. result.stderr
    end

    it("from a tree that has only the module, under any folder name", function()
      assert.matches("^nil\t.*/lua\n$", run_in("lua", "дерево 'rocks' ]]/lib/lua/5.4"))
    end)

    it("from a C host, in the prefix's bin", function()
      assert.equal(0, command.run({ "install", "-D", command.lull, folder / "bin/lull" }).code)
      assert.matches("^nil\t.*/bin/lull\n$", run_in("host", "lib/lua/5.4"))
    end)

    it("from a C host, as the interpreter on the PATH", function()
      assert.matches("^nil\t.*/lua5.4\n$", run_in("host", "lib/lua/5.4", '"$PATH"'))
    end)

    it("or else the job says what is missing", function()
      assert.matches("^worker\t.*neither lull nor lua5.4", run_in("host", "lib/lua/5.4"))
    end)
  end)
end)
