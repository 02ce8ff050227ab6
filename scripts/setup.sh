#!/usr/bin/env bash
# Installs what lull needs and builds it, into $LULL_BUILD (default: build).
# Usage: scripts/setup.sh [OPTIONS OF CMAKE]
#
# The other scripts source this file for its functions. It writes to stderr and never reads stdin.
set -euo pipefail

root=$(CDPATH='' cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.." && pwd)
build=$(realpath -m "${LULL_BUILD:-$root/build}")
# shellcheck disable=SC2034
tools=${XDG_CACHE_HOME:-$HOME/.cache}/lull/tools

# A need is a Debian package and the sign that it, or something as good, is there already.
build_needs=(
  'gcc                  program cc'
  'g++                  program c++'
  'cmake                program cmake'
  'ninja-build          program ninja'
  'pkg-config           program pkg-config'
  'lua5.4               program lua5.4 lua54'
  'liblua5.4-dev        library lua5.4 lua-5.4 lua54 lua>=5.4'
  'libuv1-dev           library libuv'
  'libssl-dev           library openssl'
  'libcurl4-openssl-dev library libcurl'
  'zlib1g-dev           library zlib'
  'libbrotli-dev        library libbrotlidec'
  'libzstd-dev          library libzstd'
  'libsqlite3-dev       library sqlite3'
  'libsimdjson-dev      library simdjson'
  'libwslay-dev         file    /usr/include/wslay/wslay.h /usr/local/include/wslay/wslay.h'
  'libhiredis-dev       library hiredis'
  'libedit-dev          library libedit'
  'ca-certificates      package ca-certificates'
)

say() { echo "lull: $*" >&2; }

die() {
  say "$@"
  exit 1
}

has_program() { command -v "$1" >/dev/null; }
has_file() { [[ -e $1 ]]; }
has_library() { pkg-config --exists "${1/>=/ >= }" 2>/dev/null; }
has_module() { lua5.4 -e "os.exit((pcall(require, '$1')))" 2>/dev/null; }
has_package() { ! has_program apt-get || [[ -f /var/lib/dpkg/info/$1.list ]]; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif has_program sudo; then
    sudo "$@"
  else
    die "there is no sudo here, so run this as root and try again: $*"
  fi
}

apt_install() {
  has_program apt-get || die "install what Debian calls $*, and try again"
  say "installing $*"
  # One source that cannot be reached fails the update, though the others may have all we need.
  as_root sh -c "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -y -qq \
--no-install-recommends --no-remove $*" >/dev/null || die "could not install $*"
}

# provide NEED...: installs the packages whose signs are all absent.
provide() {
  local need words sign missing=()
  for need; do
    read -ra words <<<"$need"
    for sign in "${words[@]:2}"; do
      if "has_${words[1]}" "$sign"; then continue 2; fi
    done
    missing+=("${words[0]}")
  done
  if ((${#missing[@]} > 0)); then
    apt_install "${missing[@]}" </dev/null
    rm -f "$build/configured-for"
  fi
}

# Debian 12 has llhttp only as C sources in node-llhttp, and installing that would pull in Node.js.
unpack_llhttp() (
  local folder=$1 download
  download=$(mktemp -d)
  trap 'rm -rf "$download"' EXIT
  say "unpacking node-llhttp into $folder"
  (cd "$download" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" node-llhttp) &&
    dpkg-deb --extract "$download"/*.deb "$download/files" &&
    rm -rf "$download/files/usr/share/nodejs" "$folder" &&
    mkdir -p "$(dirname "$folder")" &&
    mv "$download/files" "$folder"
)

provide_llhttp() {
  local folder
  folder=$(setting LULL_LLHTTP_DIR)
  folder=${folder:-$build/llhttp}
  if [[ -f $folder/usr/share/llhttp/llhttp.c ]] || has_library libllhttp; then return; fi
  if ! has_program apt-get || apt-cache show libllhttp-dev &>/dev/null; then
    apt_install libllhttp-dev
  elif ! unpack_llhttp "$build/llhttp"; then
    as_root apt-get update -qq || true
    unpack_llhttp "$build/llhttp" || die "could not fetch node-llhttp"
  fi
  if [[ -d $build/llhttp ]]; then cmake_options+=("-DLULL_LLHTTP_DIR=$build/llhttp"); fi
  rm -f "$build/configured-for"
}

# Prints the value that the build folder was configured with, if any.
setting() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt" 2>/dev/null || true; }

configure() {
  local stamp=$build/configured-for
  if [[ $# == 0 && -f $stamp && $(<"$stamp") == "$root $build" ]]; then return; fi
  # CMake refuses a cache that was made before the checkout moved.
  if [[ ! $(setting CMAKE_CACHEFILE_DIR) -ef $build || ! $(setting CMAKE_HOME_DIRECTORY) -ef $root ]]
  then
    rm -rf "$build/CMakeCache.txt" "$build/CMakeFiles"
  fi
  CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$build" --log-level=NOTICE "$@" "${cmake_options[@]}" |
    sed '/^-- /d'
  echo "$root $build" >"$stamp"
}

# Passes on the compiler's messages, with one line in place of all the progress.
report_progress() {
  local line announced=false
  while IFS= read -r line; do
    case $line in
    '['*'] Building '* | '['*'] Generating '* | '['*'] Linking '*)
      $announced || say "building in $build"
      announced=true
      ;;
    '['* | '-- '* | 'ninja: no work to do.') ;;
    *) printf '%s\n' "$line" ;;
    esac
  done
}

# build_lull [CMAKE OPTIONS]. The lock lets several scripts start at once.
build_lull() {
  local cmake_options=()
  mkdir -p "$build"
  {
    flock 9
    provide "${build_needs[@]}"
    provide_llhttp
    configure "$@"
    cmake --build "$build" --parallel "$(nproc)" 2>&1 | report_progress ||
      die "the build failed"
  } 9>"$build/lock" </dev/null >&2
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then build_lull "$@"; fi
