local calls = require "spec.support.calls"
local certificates = require "spec.support.certificates"
local core = require "spec.support.core"
local lull = require "lull"
local process = require "lull.process"
local sockets = require "spec.support.sockets"
local storage = require "spec.support.storage"

local begin, FLOOD = sockets.begin, sockets.FLOOD
local cancel, fails, refuses, LARGE = calls.cancel, calls.fails, calls.refuses, storage.LARGE

local made

describe("a stream", function()
  local near, far

  setup(function()
    made = certificates.make()
  end)

  teardown(function()
    made:close()
  end)

  after_each(function()
    near:abort()
    far:abort()
  end)

  local function send_last(...)
    assert.is_true(far:write(...))
    assert.is_true(far:shutdown())
  end

  for name, connect in pairs(sockets.transports) do
    describe("over " .. name, function()
      before_each(function()
        near, far = connect(made)
      end)

      it("reads what has come, or at most `max` of it", function()
        far:write "a\0bcd"
        assert.equal("a\0", near:read(2))
        assert.equal("bcd", near:read())
      end)

      it("reads an exact count over several arrivals", function()
        far:write "ab"
        local reader = begin(near.read_exactly, near, 5)
        far:write "cdefg"
        assert.equal("abcde", reader:await())
        assert.equal("", near:read_exactly(0))
        assert.equal("fg", near:read_exactly(2))
      end)

      it("keeps the bytes of an exact read that the end cuts short", function()
        send_last "abc"
        fails("EOF", "after 3 of 4 bytes", near:read_exactly(4))
        assert.equal("abc", near:read())
      end)

      it("gives the end of input to every kind of read, again and again", function()
        send_last ""
        for _ = 1, 2 do
          fails("EOF", "end of input", near:read())
          fails("EOF", "end of input", near:read_line())
          fails("EOF", "end of input", near:read_exactly(1))
          assert.equal("", near:read_all())
          assert.is_nil(near:lines()())
        end
      end)

      it("carries more than the system buffers, both ways at once", function()
        local function exchange(stream)
          local writer = lull.spawn(function()
            return stream:write(LARGE, FLOOD, LARGE) and stream:shutdown()
          end)
          return stream:read_all() == LARGE .. FLOOD .. LARGE and writer:await()
        end
        local other = lull.spawn(exchange, far)
        assert.is_true(exchange(near))
        assert.is_true(other:await())
      end)

      it("keeps the writes of several tasks whole and in order", function()
        local first = begin(near.write, near, FLOOD)
        local second = begin(near.write, near, "<", LARGE, ">")
        local third = begin(near.write, near, "end")
        local ending = begin(near.shutdown, near)
        assert.is_true(far:read_all() == FLOOD .. "<" .. LARGE .. ">end")
        assert.same({ true, true, true, true }, { lull.gather(first, second, third, ending) })
      end)

      it("can be read, and not written, after a shutdown", function()
        assert.is_true(near:shutdown())
        assert.is_true(near:shutdown())
        assert.equal("EPIPE", select(3, near:write "late"))
        assert.equal("", far:read_all())
        far:write "answer\n"
        assert.equal("answer", near:read_line())
      end)

      for _, method in ipairs { "read", "read_line", "read_all" } do
        it("can be cancelled in " .. method .. ", and read again", function()
          cancel(near[method], near)
          send_last "text"
          assert.equal("text", near[method](near))
        end)
      end

      it("loses nothing to a cancelled read_exactly or lines", function()
        far:write "abc"
        assert.equal("a", near:read(1))
        cancel(near.read_exactly, near, 3)
        cancel(near:lines())
        far:write "d"
        assert.equal("bcd", near:read_exactly(3))
      end)

      it("sends all of a cancelled write that had begun, and none of one that had not", function()
        cancel(near.write, near, FLOOD)
        cancel(near.write, near, "never")
        cancel(near.shutdown, near)
        local writer = begin(near.write, near, "next")
        assert.is_true(far:read_exactly(#FLOOD) == FLOOD)
        assert.equal("next", far:read_exactly(4))
        assert.is_true(writer:await())
      end)

      it("flushes when it is closed", function()
        cancel(near.write, near, FLOOD)
        local closer = begin(near.close, near)
        assert.is_true(far:read_all() == FLOOD)
        assert.is_true(closer:await())
      end)

      it("is closed all the same when close is cancelled", function()
        cancel(near.write, near, FLOOD)
        cancel(near.close, near)
        assert.matches("closed%)$", tostring(near))
        assert.is_true(#(far:read_all() or "") < #FLOOD)
      end)

      it(
        "lets a write that has begun end when another task closes it, and fails the rest",
        function()
          local writer = begin(near.write, near, FLOOD)
          local waiters = {
            begin(near.read, near),
            begin(near.read_line, near),
            begin(near.write, near, "never"),
            begin(near.shutdown, near),
          }
          local closer = lull.spawn(near.close, near)
          for _, waiter in ipairs(waiters) do
            fails("EBADF", "the stream is closed", waiter:await())
          end
          assert.is_true(far:read_all() == FLOOD)
          assert.same({ true, true }, { lull.gather(writer, closer) })
        end
      )

      it("leaves to close the result of a write whose peer does not read", function()
        local writer = begin(near.write, near, FLOOD)
        local closer = lull.spawn(near.close, near)
        assert.is_true(writer:await())
        far:abort()
        local result, _, code = closer:await()
        assert.is_nil(result)
        assert.is_true(code == "EPIPE" or code == "ECONNRESET", code)
      end)

      it("fails a write whose reader leaves halfway", function()
        local writer = begin(near.write, near, FLOOD)
        assert.equal("0", far:read(1))
        far:close()
        local result, _, code = writer:await()
        assert.is_nil(result)
        assert.is_true(code == "EPIPE" or code == "ECONNRESET", code)
        assert.equal(code, select(3, near:write "more"))
      end)
    end)
  end

  describe("of any kind", function()
    before_each(function()
      near, far = sockets.pair()
    end)

    it("reads lines that end in LF, CRLF or nothing", function()
      send_last "one\r\n\n\r\ntwo\rthree\nчетыре\r"
      local lines = {}
      for line in near:lines() do
        lines[#lines + 1] = line
      end
      assert.same({ "one", "", "", "two\rthree", "четыре\r" }, lines)
    end)

    it("does not count a CRLF that comes in halves against the limit", function()
      far:write "-abc\r"
      near:read(1)
      local reader = begin(near.read_line, near, 3)
      far:write "\n"
      assert.equal("abc", reader:await())
    end)

    it("refuses a long line before its end has come, and keeps it", function()
      far:write "abcd"
      fails("EMSGSIZE", "a line is longer than the limit of 3 bytes", near:read_line(3))
      refuses("limit of 3 bytes", near:lines(3))
      far:write "\n"
      assert.equal("abcd", near:read_line(4))
    end)

    it("limits a line to 1 MiB by default", function()
      local line = ("x"):rep(1024 * 1024)
      local writer = lull.spawn(far.write, far, line, "\n", line, "x")
      assert.is_true(near:read_line() == line)
      fails("EMSGSIZE", "1048576", near:read_line())
      writer:await()
    end)

    it("refuses more than the limit of read_all, and keeps it", function()
      send_last "abcd"
      fails("EMSGSIZE", "limit of 3 bytes", near:read_all(3))
      assert.equal("abcd", near:read_all(4))
    end)

    it("repeats a read that timed out halfway through a line #virtual", function()
      far:write "-half"
      near:read(1)
      assert.equal("timeout", lull.kind(core.raised(lull.timeout, 5, near.read_line, near)))
      far:write " and half\n"
      assert.equal("half and half", near:read_line())
    end)

    it("gives each of several readers a whole line", function()
      local first, second = begin(near.read_line, near), begin(near.read_line, near)
      far:write "one\ntwo\n"
      assert.same({ "one", "two" }, { lull.gather(first, second) })
    end)

    it("hands bytes over to a reader that is cancelled before it resumes", function()
      local second
      local first = begin(function()
        near:read(1)
        second:cancel()
      end)
      second = begin(near.read, near)
      far:write "ab"
      first:await()
      assert.equal("b", second:await())
    end)

    it("passes the turn on from a writer that is cancelled before it resumes", function()
      local second
      local first = begin(function()
        near:write(FLOOD)
        second:cancel()
      end)
      second = begin(near.write, near, "never")
      local third = begin(near.write, near, "third")
      assert.is_true(far:read_exactly(#FLOOD + 5) == FLOOD .. "third")
      lull.gather(first, third)
      assert.equal("cancelled", second:status())
    end)

    it("raises in a cancelled scope, even with bytes at hand", function()
      far:write "ab"
      near:read(1)
      assert.equal("timeout", lull.kind(core.raised(lull.timeout, 0, near.read, near)))
      assert.equal("timeout", lull.kind(core.raised(lull.timeout, 0, near.write, near, "no")))
      assert.equal("b", near:read())
      near:close()
      assert.equal("", far:read_all())
    end)

    it("writes numbers, nothing, and any count of pieces", function()
      local pieces = {}
      for index = 1, 100 do
        pieces[index] = index
      end
      assert.is_true(far:write())
      assert.is_true(far:write("", 1.5, ""))
      send_last(table.unpack(pieces))
      assert.equal("1.5" .. table.concat(pieces), near:read_all())
    end)

    it("sends a large write from its own strings, and lets go of them afterwards", function()
      local function kilobytes()
        collectgarbage()
        return collectgarbage "count"
      end
      local before = kilobytes()
      cancel(function()
        local pieces = {}
        for index = 1, 40 do
          pieces[index] = index % 3 == 0 and "" or string.char(64 + index):rep(400000)
        end
        near:write(1, table.unpack(pieces))
      end)
      assert.is_true(kilobytes() - before > 10000)
      assert.equal("1", far:read_exactly(1))
      for index = 1, 40 do
        local size = index % 3 == 0 and 0 or 400000
        assert.is_true(far:read_exactly(size) == string.char(64 + index):rep(size))
      end
      assert.is_true(near:write "")
      assert.is_true(kilobytes() - before < 2000)
    end)

    it("fails every call once it is closed, but another close", function()
      far:write "ab"
      near:read(1)
      assert.is_true(near:close())
      for method in ("read read_exactly read_line read_all write shutdown"):gmatch "%S+" do
        fails("EBADF", "the stream is closed", near[method](near, 1))
      end
      refuses("the stream is closed", near:lines())
      assert.is_true(near:close())
      assert.is_true(near:abort())
    end)

    it("flushes when its block is left", function()
      local closer = begin(function()
        local stream <close> = near
        cancel(stream.write, stream, FLOOD)
      end)
      assert.is_true(far:read_all() == FLOOD)
      closer:await()
    end)

    it("drops what is unsent when an error leaves its block", function()
      cancel(near.write, near, FLOOD)
      local problem = core.raised(function()
        local _ <close> = near
        error("mine", 0)
      end)
      assert.equal("mine", problem)
      fails("ECONNRESET", "reset", far:read_all())
    end)

    it("drops what is unsent when it is closed in a cancelled scope", function()
      cancel(near.write, near, FLOOD)
      assert.is_true(lull.timeout(0, near.close, near))
      fails("ECONNRESET", "reset", far:read_all())
    end)

    it("shows its peer a reset when it is aborted", function()
      local reader = begin(near.read, near)
      assert.is_true(near:abort())
      fails("EBADF", "closed", reader:await())
      fails("ECONNRESET", "127.0.0.1:", far:read())
      refuses("connection reset", far:lines())
    end)

    it("does not take a reset that a write has met for the end of input", function()
      far:write "a part"
      far:abort()
      fails("ECONNRESET", "reset", near:write(FLOOD))
      fails("ECONNRESET", "reset", near:read_all())
      assert.equal("a part", near:read())
    end)

    it("is closed when it is collected", function()
      near = far
      collectgarbage()
      collectgarbage()
      assert.equal("", far:read_all())
    end)

    it("can be read inside a coroutine", function()
      local reader = begin(coroutine.wrap(near.read_line), near)
      far:write "line\n"
      assert.equal("line", reader:await())
    end)

    it("has no position in a socket, and no peer in a pipe", function()
      fails("ESPIPE", "127.0.0.1:", near:seek())
      local child <close> = assert(process.spawn({ "true" }, { stdout = "pipe" }))
      assert.equal("ENOTSOCK", select(3, child.stdout:peer()))
    end)

    it("refuses misuse", function()
      refuses("to 'read'", near.read, near, 0)
      refuses("to 'read_exactly'", near.read_exactly, near)
      refuses("to 'read_exactly'", near.read_exactly, near, -1)
      refuses("to 'read_line'", near.read_line, near, 1.5)
      refuses("to 'read_all'", near.read_all, near, "all")
      refuses("to 'lines'", near.lines, near, -1)
      refuses("to 'write'", near.write, near, "a", nil)
      refuses("lull.Stream expected", near.write, "a")
      refuses("'read'", string.gsub, "a", "a", function()
        near:read()
      end)
      near:close()
      assert.equal("", far:read_all())
    end)
  end)
end)
