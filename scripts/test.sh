#!/usr/bin/env bash
# Installs what is missing, builds lull if it is out of date, and runs the specs.
# Usage: scripts/test.sh [ARGUMENTS OF BUSTED]
#
# $LULL_BUILD names another build folder. If that has sanitizers, a report from any process fails
# the run, whatever the spec that started the process makes of it.
#
# Each spec file runs in a process of its own, $LULL_JOBS at a time (default: two for each core).
# With $LULL_STRICT set, a test that is skipped unasked counts as failed.
# shellcheck source=scripts/setup.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

spec_needs=(
  'lua5.4             program lua5.4'
  'attr               program setfattr'
  'lua-busted         program busted'
  'lua-filesystem     module  lfs'
  'lua-lpeg           module  lpeg'
  'lua-luaossl        module  openssl.hmac'
  'lua-redis          package lua-redis'
  'lua-sec            module  ssl'
  'lua-socket         module  socket'
  'curl               program curl'
  'locales            file    /usr/share/i18n/charmaps'
  'netbase            file    /etc/hosts'
  'nghttp2-server     package nghttp2-server'
  'node-ws            file    /usr/share/nodejs/ws'
  'nodejs             program node'
  'openssl            program openssl'
  'postgresql         package postgresql'
  'procps             program ps'
  'python3            program python3'
  'python3-websockets package python3-websockets'
  'redis-server       program redis-server'
  'sqlite3            program sqlite3'
  'strace             program strace'
  'tmux               program tmux'
)

# Debian has promtool only in prometheus, and installing that would start its service.
provide_promtool() {
  PATH=$PATH:$tools/promtool
  if has_program promtool; then return; fi
  has_program apt-get || die "install Prometheus' promtool, and try again"
  unpack_promtool || { as_root apt-get update -qq && unpack_promtool; } ||
    die "could not fetch promtool"
}

unpack_promtool() (
  mkdir -p "$tools/promtool"
  download=$(mktemp -d -p "$tools")
  trap 'rm -rf "$download"' EXIT
  say "unpacking promtool into $tools/promtool"
  cd "$download" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" prometheus &&
    dpkg-deb --extract ./*.deb files && mv files/usr/bin/promtool "$tools/promtool"
)

# Installing lua-nginx-redis would bring nginx with it, and start that.
provide_resty_redis() {
  export LULL_RESTY_REDIS=$tools/lua-nginx-redis/usr/share/lua/5.1/nginx/redis.lua
  if [[ -f $LULL_RESTY_REDIS ]]; then return; fi
  has_program apt-get || die "put lua-resty-redis at $LULL_RESTY_REDIS, and try again"
  unpack_resty_redis || { as_root apt-get update -qq && unpack_resty_redis; } ||
    die "could not fetch lua-nginx-redis"
}

unpack_resty_redis() (
  mkdir -p "$tools"
  download=$(mktemp -d -p "$tools")
  trap 'rm -rf "$download"' EXIT
  say "unpacking lua-nginx-redis into $tools/lua-nginx-redis"
  cd "$download" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" lua-nginx-redis &&
    dpkg-deb --extract ./*.deb "$tools/lua-nginx-redis"
)

use_sanitizers() {
  [[ -x $build/bin/lua5.4 ]] || die "specs under a sanitizer need a build made with GCC and patchelf"
  PATH=$build/bin:$PATH
  local common="log_path='$scratch/reports/report':allocator_may_return_null=1"
  # Beside ASan, GCC's UBSan ignores log_path; so it aborts, and ASan logs the abort.
  export ASAN_OPTIONS="$common:detect_leaks=1:handle_abort=1:${ASAN_OPTIONS-}"
  export UBSAN_OPTIONS="$common:abort_on_error=1:print_stacktrace=1:${UBSAN_OPTIONS-}"
  export TSAN_OPTIONS="$common:atexit_sleep_ms=0:${TSAN_OPTIONS-}"
}

prepare_environment() {
  export LULL_BUILD=$build LUA_CPATH="$build/?.so;${LUA_CPATH_5_4:-${LUA_CPATH:-;}}"
  unset LUA_CPATH_5_4
  LULL_SANITIZE=$(setting LULL_SANITIZE)
  if [[ $LULL_SANITIZE ]]; then
    export LULL_SANITIZE
    use_sanitizers
  else
    unset LULL_SANITIZE
  fi
}

# run_busted ARGUMENTS...: runs one process of busted, and leaves its tally in $scratch/tallies.
run_busted() {
  local tally fault status=0
  tally=$(mktemp -p "$scratch/tallies")
  LULL_TALLY=$tally lua5.4 "$(command -v busted)" -e 'require "spec.support.tally"' "$@" ||
    status=$?
  if ! grep -q ^finished "$tally" || { ((status != 0)) && ! grep -q ^failed "$tally"; }; then
    fault="busted ended with status $status; $(grep '^began' "$tally" | tail -n 1 || true)"
    say "$fault"
    echo "failed $fault" >>"$tally"
  fi
}

# run_file SCRATCH OPTIONS... FILE: the same, but prints nothing until it can print all.
run_file() {
  local scratch=$1 output
  shift
  output=$(mktemp -p "$scratch")
  echo "== ${*: -1}" >"$output"
  run_busted "$@" >>"$output" 2>&1
  flock "$scratch/tallies" cat "$output"
}

# Runs the files side by side, unless an option needs one process to see them all, as --output,
# --list and --shuffle do. The largest start first, so that no long one is left to the end.
run_specs() {
  local argument options=() paths=() files=()
  for argument; do
    if [[ $argument =~ ^(-v$|--verbose$|--(filter|filter-out|tags|exclude-tags|repeat)=) ]]; then
      options+=("$argument")
    elif [[ $argument != -* && -e $argument ]]; then
      paths+=("$argument")
    else
      run_busted "$@"
      return
    fi
  done
  for argument in "${paths[@]:-spec}"; do
    mapfile -d '' -O "${#files[@]}" files < <(find -H "$argument" -xtype f \
      \( -path "$argument" -o -name '*_spec*.lua' ! -name '.*' \) -printf '%s %p\0')
  done
  if ((${#files[@]} < 2)); then
    run_busted "$@"
    return
  fi
  # Unlike the shell's own background jobs, those of xargs do not ignore SIGINT.
  # shellcheck disable=SC2016
  printf '%s\0' "${files[@]}" | sort -znr | cut -zd ' ' -f 2- |
    xargs -0 -n 1 -P "${LULL_JOBS:-$((2 * $(nproc)))}" \
      bash -c 'source "$1"; run_file "${@:2}"' bash "$root/scripts/test.sh" "$scratch" "${options[@]}"
}

tally() { cat "$scratch"/tallies/*; }
count() { tally | grep -c "^$1" || true; }

summarize() {
  local passed failed skipped unasked report
  passed=$(count passed) failed=$(count failed) skipped=$(count skipped) unasked=$(count unasked)
  if ((passed + failed == 0)); then say "no test ran"; fi
  for report in "$scratch"/reports/*; do
    # Running out of memory on purpose draws a warning, which is not a finding.
    if grep -qsv 'WARNING: .*Sanitizer failed to allocate' "$report"; then
      cat "$report" >&2
      failed=$((failed + 1))
    fi
  done
  if [[ ${LULL_STRICT-} ]]; then failed=$((failed + unasked)); fi
  tally | sed -n 's/^failed /failed: /p; s/^unasked /skipped unasked: /p'
  if ((skipped > 0)); then echo "$skipped skipped as asked"; fi
  echo "$passed passed, $failed failed"
  ((passed > 0 && failed == 0))
}

main() {
  local argument arguments=()
  provide "${build_needs[@]}" "${spec_needs[@]}"
  provide_promtool
  provide_resty_redis
  # shellcheck disable=SC2119
  build_lull

  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  # Some specs give up root.
  chmod 755 "$scratch"
  mkdir -m 1777 "$scratch/reports"
  mkdir "$scratch/tallies"
  prepare_environment

  # busted runs from the root, and the caller's paths are relative to the caller's folder.
  for argument; do
    if [[ $argument != -* && -e $argument && ! $PWD -ef $root ]]; then
      argument=$(realpath --relative-base="$root" "$argument")
    fi
    arguments+=("$argument")
  done
  cd "$root"
  run_specs "${arguments[@]}"
  summarize
}

# .ci/run sources this file for `spec_needs`, and each job for `run_file`.
if [[ ${BASH_SOURCE[0]} == "$0" ]]; then main "$@"; fi
