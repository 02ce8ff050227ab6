local command = require "spec.support.command"
local skip = require "spec.support.skip"

local cache = command.read_file(command.build .. "/CMakeCache.txt")
local sources = cache:match "\nLULL_LLHTTP_DIR:%u+=([^\n]*)"
local it = skip.without("llhttp-sources", not cache:find "\nLLHTTP_FOUND:INTERNAL=1")

describe("the sources of llhttp", function()
  local build

  -- Runs a line of shell with $share naming this build's own copy of the sources.
  local function run(line)
    local start = "export LULL_BUILD=%s; share=$LULL_BUILD/llhttp/usr/share; "
    return command.shell(start:format(command.quote(build.path)) .. line)
  end

  local function assert_refused(change, fault)
    local result = run(change .. " && scripts/setup.sh -DLULL_LTO=OFF")
    assert.equal(1, result.code, result.stderr)
    assert.matches("Refusing to compile llhttp", result.stderr)
    assert.matches(fault, result.stderr)
    assert.equal("", run('find "$LULL_BUILD" -name "*.c.o"').stdout)
  end

  before_each(function()
    build = command.folder()
    assert.equal(0, command.run({ "cp", "-r", sources, build / "llhttp" }).code)
  end)

  after_each(function()
    local _ <close> = build
  end)

  it("are refused when one differs, is added or is missing", function()
    assert_refused('echo >>"$share/llhttp/api.c"', "llhttp/api.c has the unknown SHA%-256 %x+")
    assert_refused('touch "$share/llhttp/more.c"', "llhttp/more.c has the unknown")
    assert_refused('touch "$share/include/llhttp/stdlib.h"', "llhttp/stdlib.h has the unknown")
    assert_refused('rm "$share/llhttp/http.c"', "llhttp/http.c is missing")
  end)

  it("pass in another package, and are checked again when they change", function()
    local result = run [[rm -r "$share/doc" && touch "$share/llhttp/README" &&
      source scripts/setup.sh && configure -DLULL_LTO=OFF]]
    assert.equal(0, result.code, result.stderr)
    result = run 'echo >>"$share/include/llhttp/llhttp.h" && scripts/setup.sh'
    assert.equal(1, result.code, result.stderr)
    assert.matches("include/llhttp/llhttp.h has the unknown", result.stderr)
  end)
end)
