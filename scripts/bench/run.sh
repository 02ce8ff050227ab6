#!/usr/bin/env bash
# Installs the peers, builds lull, and runs the benchmarks of docs/performance.md: all of them, or
# with arguments only compare.py. Exits 1 when a target is missed.
# Usage: scripts/bench/run.sh [--runs N] [WORKLOAD...]
#
# $PEER_PYTHON names a Python that has uvloop and aiohttp. Without it, micromamba makes one.
# shellcheck source=scripts/setup.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../setup.sh"

bench=$root/scripts/bench
peers=$(dirname "$tools")/peers
python=${PEER_PYTHON:-$peers/bin/python}

provide "${build_needs[@]}" 'lua-luv module luv' 'lua-cqueues module cqueues' \
  'lua-cjson module cjson' 'nodejs program node' 'wrk program wrk'
if [[ ! ${PEER_PYTHON-} && ! -x $python ]]; then
  has_program micromamba || die "install micromamba, or set PEER_PYTHON"
  micromamba create --quiet --yes --prefix "$peers" --override-channels --channel conda-forge \
    python=3.14 uvloop aiohttp
fi
# shellcheck disable=SC2119
build_lull
cc -O2 -Wall -Wextra -o "$build/echo_client" "$bench/echo_client.c"

status=0
"$python" "$bench/compare.py" --lull "$build/lull" --python "$python" \
  --echo-client "$build/echo_client" "$@" || status=$?
if (($# == 0)); then
  ulimit -n "$(ulimit -Hn)" # websocket.lua has 10,000 connections
  for name in lateness scale parallel copy_file json websocket shutdown proxy; do
    "$build/lull" "$bench/$name.lua" || status=1
  done
  "$python" "$bench/http_soak.py" --lull "$build/lull" || status=1
  "$python" "$bench/fault_soak.py" --lull "$build/lull" --periods 6 --period 10 || status=1
fi
exit "$status"
