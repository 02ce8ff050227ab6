# shellcheck shell=bash disable=SC2034,SC2154
# The stages of .ci/run. Stage NAME is the function stage_NAME, which has $scratch to itself. Only
# needs_NAME may install anything, because it runs while nothing else does.

# After the linters the longest come first, so that none of them is left to the end.
stages=(lint address install specs newest thread werror fuzz alarm minimal collector)
stylua_version=2.5.2
language_server_version=3.17.1
fuzz_seconds=${LULL_FUZZ_SECONDS:-20}

needs_of_all() {
  provide "${build_needs[@]}" "${spec_needs[@]}"
  provide_llhttp
}

# specs_except PATH...: runs all specs but those under these paths, so a new folder is included.
specs_except() {
  local path files prune=()
  for path; do
    [[ -e $path ]] || die "there is no $path to leave out"
    prune+=(-path "$path" -prune -o)
  done
  mapfile -t files < <(find spec "${prune[@]}" -name '*_spec.lua' -print)
  count_specs scripts/test.sh "${files[@]}"
}

# What neither waits for the outside nor mostly runs other processes.
specs_of_the_core() {
  specs_except spec/{cli,core/host,diagnostics,io,lull/busted_spec.lua,scripts,workers}
}

# use_build NAME [OPTIONS OF CMAKE]: builds in build-NAME, for the rest of the stage.
use_build() {
  build=$root/build-$1
  shift
  export LULL_BUILD=$build
  build_lull -DLULL_WERROR=ON "$@"
}

use_sanitized_build() {
  use_build "$1" -DLULL_SANITIZE="$2" -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1
}

stage_specs() { count_specs scripts/test.sh; }

exports_only_api() {
  nm --dynamic --defined-only --format=just-symbols "$build/lull.so" >"$scratch/symbols" &&
    grep -qx luaopen_lull "$scratch/symbols" && ! grep -vE '^(luaopen_lull|lull_)' "$scratch/symbols"
}

links_no_cxx_library() {
  readelf --dynamic "$build"/lull{,.so} >"$scratch/libraries" &&
    ! grep -F 'libstdc++' "$scratch/libraries"
}

stage_werror() {
  use_build werror
  check "only the API is exported" exports_only_api
  check "the C++ library is not linked" links_no_cxx_library
}

needs_address() { provide 'patchelf program patchelf'; }

stage_address() {
  use_sanitized_build address address,undefined
  count_specs scripts/test.sh
}

needs_thread() { needs_address; }

stage_thread() {
  use_sanitized_build thread thread
  specs_except spec/{cli,io/sim,lull,scheduler,scripts}
}

# A new cycle starts as soon as the last one ends, and every allocation takes a step of it.
stage_collector() {
  use_build werror
  export LULL_EAGER_GC=1 LUA_INIT='collectgarbage("incremental", 1, 1000, 1)'
  specs_of_the_core
}

fuzz() {
  local name=$1 words=("$build/corpus/$1")
  mkdir -p "${words[0]}"
  if [[ -d spec/fuzz/$name ]]; then words+=("spec/fuzz/$name"); fi
  if [[ -f spec/fuzz/$name.dict ]]; then words+=("-dict=spec/fuzz/$name.dict"); fi
  if ! "$build/fuzz_$name" -max_total_time="$fuzz_seconds" -timeout=10 -artifact_prefix="$build/" \
    "${words[@]}" 2>"$scratch/output"; then
    tail -n 80 "$scratch/output"
    return 1
  fi
  tail -n 1 "$scratch/output"
}

needs_fuzz() { provide 'clang program clang' 'libclang-rt-dev package libclang-rt-dev'; }

stage_fuzz() {
  local source
  CC=clang use_build fuzz -DLULL_FUZZ=ON -DLULL_SANITIZE=address,undefined \
    -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1
  for source in spec/fuzz/*.c; do
    check "fuzzing $source" fuzz "$(basename "$source" .c)"
  done
}

# The optional libraries are hidden from CMake, and including one of their headers is an error.
stage_minimal() {
  local folder=$root/build-minimal header
  mkdir -p "$folder"/{pkgconfig,poison/{curl,openssl,editline,hiredis,wslay}}
  cp "$(pkg-config --variable=pcfiledir lua5.4)/lua5.4.pc" \
    "$(pkg-config --variable=pcfiledir libuv)/libuv.pc" "$folder/pkgconfig"
  for header in curl/curl.h openssl/{ssl,err}.h sqlite3.h histedit.h editline/readline.h llhttp.h \
    simdjson.h hiredis/hiredis.h wslay/wslay.h; do
    echo '#error "this library is optional"' >"$folder/poison/$header"
  done
  PKG_CONFIG_LIBDIR=$folder/pkgconfig cmake -S . -B "$folder" -G Ninja -DLULL_WERROR=ON \
    -DCMAKE_DISABLE_FIND_PACKAGE_wslay=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS="-I'$folder/poison'"
  cmake --build "$folder" | build=$folder report_progress
  check "what was left out says what to install" "$folder/lull" .ci/left_out.lua
}

stage_alarm() {
  use_build alarm -DLULL_PORTABLE_ALARM=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1
  specs_of_the_core
}

needs_newest() { .ci/newest; }

stage_newest() {
  local program
  .ci/newest scripts/setup.sh -DLULL_WERROR=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1
  .ci/newest printenv LULL_NEWEST | xargs -I '{}' ls '{}/conda-meta' |
    grep -oE '^(lua|libuv|libcurl|openssl|libsqlite)-[0-9.]+'
  for program in build-newest/lull lua5.4; do
    LUA_CPATH="$root/build-newest/?.so;;" \
      check "$program loads the newest libraries" .ci/newest "$program" .ci/newest.lua
  done
  count_specs .ci/newest scripts/test.sh
}

# conda-forge's StyLua reads only Lua 5.1, so it comes from its makers' package on npm.
needs_lint() {
  provide 'git program git' 'clang-format program clang-format' 'clang-tidy program clang-tidy' \
    'lua-check program luacheck' 'shellcheck program shellcheck' 'pyflakes3 program pyflakes3' \
    'npm program npm'
  if [[ $("$tools/bin/lua-language-server" --version 2>&1) != "$language_server_version"* ]]; then
    has_program micromamba || die "micromamba is needed to install lua-language-server"
    rm -rf "$tools"
    micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
      "lua-language-server=$language_server_version"
  fi
  if [[ $("$tools/bin/stylua" --version 2>&1) != "stylua $stylua_version" ]]; then
    npm install --global --prefix "$tools" "@johnnymorganz/stylua-bin@$stylua_version"
  fi
}

# clang-tidy needs the compile commands, but no build.
stage_lint() {
  local build=$root/build-werror cmake_options=()
  provide_llhttp
  configure -DLULL_WERROR=ON
  LULL_BUILD=$build check lint scripts/lint.sh
}

# try_install NAME BIN MODULES: uses an installed lull from an empty folder.
try_install() (
  mkdir "$scratch/try-$1"
  cd "$scratch/try-$1" || exit
  export PATH=$2:$PATH LUA_CPATH="$3/?.so;;"
  check "$1: the command" "$2/lull" "$root/.ci/installed.lua"
  check "$1: the module" lua5.4 "$root/.ci/installed.lua"
  check "$1: the busted helper" lua5.4 "$(command -v busted)" --helper=lull.busted \
    "$root/.ci/installed_spec.lua"
)

# try_host PREFIX: builds and runs the example host with nothing but what is installed.
try_host() (
  cd "$(mktemp -d -p "$scratch")" && cp "$root/scripts/examples/host.c" . &&
    PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs lull |
    xargs cc -Wall -Wextra -Werror -pthread -o host host.c &&
    LD_LIBRARY_PATH=$1/lib timeout 60 ./host
)

try_prefix() {
  try_install "$1" "$2/bin" "$2/lib/lua/5.4"
  check "$1: the example host" try_host "$2"
  check "$1: the man page, the types and the licence" test -f "$2/share/man/man1/lull.1" \
    -a -f "$2/share/lull/types/lull.lua" -a -f "$2/share/doc/lull/copyright"
}

# Only a throwaway machine has the package really installed. No other stage installs anything.
try_deb() {
  local package
  for package in lua5.4 libuv1 libcurl4 libssl3 libsqlite3-0 libedit2 libsimdjson libwslay1 \
    libhiredis; do
    check "deb: depends on $package" grep -qF "$package" <(dpkg-deb --field "$1" Depends)
  done
  dpkg-deb --extract "$1" "$scratch/deb"
  try_prefix deb "$scratch/deb/usr"
  if [[ ${CI-} ]]; then
    as_root apt-get install -y -qq --no-install-recommends "$1" >/dev/null
    check "deb: the command is on PATH" lull .ci/installed.lua
    check "deb: the module is on Lua's path" lua5.4 .ci/installed.lua
    as_root dpkg --purge lull
  else
    skip "deb: installing it" "CI is not set"
  fi
}

needs_install() {
  provide 'git program git' 'luarocks program luarocks' 'dpkg-dev program dpkg-shlibdeps' \
    'file program file'
}

stage_install() {
  local clone="$scratch/исходный код"
  git clone --quiet "file://$root" "$clone"
  check "run.sh in a fresh clone" test "$("$clone/scripts/run.sh" - <<<'print(6 * 7)')" = 42
  cmake --install "$clone/build" --prefix "$scratch/before-moving" >/dev/null
  (cd "$clone/build" && cpack -B "$scratch/packages")
  (cd "$clone" && luarocks --lua-version 5.4 --tree "$scratch/rocks" make >/dev/null)
  rm -rf "$clone"
  mv "$scratch/before-moving" "$scratch/the prefix"
  try_prefix prefix "$scratch/the prefix"
  try_deb "$scratch"/packages/lull_*.deb
  try_install rock "$scratch/rocks/bin" "$scratch/rocks/lib/lua/5.4"
}
