rockspec_format = "3.0"
package = "lull"
version = "dev-1"
source = { url = "git+file://." }
description = {
  summary = "An async runtime for Lua 5.4",
  detailed = [[
Tasks, groups, timeouts, queues, threads, processes, sockets, HTTP and SQLite, with no lost error,
no silent hang and no unexplained stall. Build it in a checkout with `luarocks make`.]],
  license = "MIT",
}
supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }
external_dependencies = { UV = { header = "uv.h" } }
build = {
  type = "command",
  -- scripts/setup.sh leaves llhttp's sources in build/llhttp, where the system has no library.
  build_command = [[
    cmake -S . -B build-rock -DLULL_LLHTTP_DIR="$PWD/build/llhttp" -DLULL_MODULE_DIR=lib &&
    cmake --build build-rock --parallel "`nproc`"]],
  install_command = [[cmake --install build-rock --component runtime --prefix "$(PREFIX)"]],
  copy_directories = {},
}
