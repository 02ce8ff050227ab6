#!/usr/bin/env bash
# Installs what is missing, builds lull if it is out of date, and runs the specs.
# Usage: scripts/test.sh [ARGUMENTS OF BUSTED]
#
# $LULL_BUILD names another build folder. If that has sanitizers, a report from any process fails
# the run, whatever the spec that started the process makes of it.
# shellcheck source=scripts/setup.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

spec_needs=(
  'lua5.4         program lua5.4'
  'lua-busted     program busted'
  'lua-filesystem module  lfs'
  'lua-lpeg       module  lpeg'
  'curl           program curl'
  'netbase        file    /etc/hosts'
  'openssl        program openssl'
  'procps         program ps'
  'python3        program python3'
  'sqlite3        program sqlite3'
  'tmux           program tmux'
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

count() { grep -c "^$1" "$scratch/tally" || true; }

provide "${build_needs[@]}" "${spec_needs[@]}"
# shellcheck disable=SC2119
build_lull

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
touch "$scratch/tally"
# Some specs give up root.
chmod 755 "$scratch"
mkdir -m 1777 "$scratch/reports"

export LULL_BUILD=$build LUA_CPATH="$build/?.so;${LUA_CPATH_5_4:-${LUA_CPATH:-;}}"
unset LUA_CPATH_5_4
LULL_SANITIZE=$(setting LULL_SANITIZE)
if [[ $LULL_SANITIZE ]]; then
  export LULL_SANITIZE
  use_sanitizers
else
  unset LULL_SANITIZE
fi

# busted runs from the root, and the caller's paths are relative to the caller's folder.
arguments=()
for argument; do
  if [[ $argument != -* && -e $argument && ! $PWD -ef $root ]]; then
    argument=$(realpath --relative-base="$root" "$argument")
  fi
  arguments+=("$argument")
done
cd "$root"

status=0
LULL_TALLY=$scratch/tally lua5.4 "$(command -v busted)" -e 'require "spec.support.tally"' \
  "${arguments[@]}" || status=$?

passed=$(count passed) failed=$(count failed)
if (($(count finished) == 0 || (status != 0 && failed == 0))); then
  say "busted ended with status $status; $(grep '^began' "$scratch/tally" | tail -n 1)"
  failed=$((failed + 1))
elif ((passed + failed == 0)); then
  say "no test ran"
fi
for report in "$scratch"/reports/*; do
  # Running out of memory on purpose draws a warning, which is not a finding.
  if grep -qsv 'WARNING: .*Sanitizer failed to allocate' "$report"; then
    cat "$report" >&2
    failed=$((failed + 1))
  fi
done
echo "$passed passed, $failed failed"
((passed > 0 && failed == 0))
