#!/usr/bin/env bash
# Installs the peers, builds lull, and runs the benchmarks of docs/performance.md. Exits 1 when a
# target is missed.
# Usage: scripts/bench/run.sh                                          everything
#        scripts/bench/run.sh [--runs N] [--peers A,B] [WORKLOAD...]   only the comparison
#        scripts/bench/run.sh --list                                   names the other benchmarks
#        scripts/bench/run.sh --only NAME...                           runs some of those
#
# The peers go to $LULL_PEERS (default: ~/.cache/lull/peers).
# shellcheck source=scripts/setup.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../setup.sh"

bench=$root/scripts/bench
peers=$(realpath -m "${LULL_PEERS:-$(dirname "$tools")/peers}")

bench_needs=(
  'lua-luv     module  luv'
  'lua-cqueues module  cqueues'
  'lua-cjson   module  cjson'
  'lua-sec     module  ssl'
  'lua-socket  module  socket'
  'nodejs      program node'
  'npm         program npm'
  'openssl     program openssl'
  'wrk         program wrk'
  'cargo       program cargo'
  'redis-server program redis-server'
)

# Installing nginx would start it as a service, so its packages are only unpacked.
unpack_nginx() (
  local package download
  apt_install libluajit2-5.1-2 libpcre3 libpcre2-8-0
  download=$(mktemp -d)
  trap 'rm -rf "$download"' EXIT
  cd "$download"
  apt-get download -qq -o APT::Sandbox::User="$(id -un)" nginx libnginx-mod-http-{ndk,lua} \
    lua-resty-{core,lrucache}
  for package in *.deb; do dpkg-deb --extract "$package" files; done
  mv files "$peers/nginx"
)

# Takes the crates from Debian's packages. It builds a copy, since cargo writes beside the source.
build_tokio() (
  apt_install librust-tokio-dev librust-hyper-dev
  cp -r "$bench/workloads/with_tokio" "$peers/"
  cd "$peers/with_tokio"
  cargo build --quiet --release --offline --config 'source.crates-io.replace-with="debian"' \
    --config 'source.debian.directory="/usr/share/cargo/registry"'
  cp target/release/with_tokio "$peers/bin/"
)

install_peers() {
  local action=create
  if [[ ! -x $peers/bin/go ]]; then
    has_program micromamba || die "install micromamba: Python and Go come from conda-forge"
    if [[ -d $peers/conda-meta ]]; then action=install; fi
    micromamba "$action" --quiet --yes --prefix "$peers" --override-channels --channel conda-forge \
      python=3.14 uvloop aiohttp 'go-nocgo>=1.25'
  fi
  [[ -d $peers/node_modules/ws ]] || npm install --silent --prefix "$peers" bun ws
  [[ -d $peers/nginx ]] || unpack_nginx
  CGO_ENABLED=0 "$peers/bin/go" build -o "$peers/bin/with_go" "$bench/workloads/with_go.go"
  [[ $peers/bin/with_tokio -nt $bench/workloads/with_tokio/main.rs ]] || build_tokio
}

compare() {
  cc -O2 -Wall -Wextra -D_GNU_SOURCE -o "$build/load_client" "$bench/load_client.c" &&
    "$peers/bin/python" "$bench/compare.py" --lull "$build/lull" --prefix "$peers" \
      --load-client "$build/load_client" "$@"
}

# Every script in this folder is a benchmark, but for the servers that others start.
list_others() {
  local file
  for file in "$bench"/*.lua "$bench"/*_soak.py; do
    if [[ $file != *_server.lua ]]; then basename "${file%.*}"; fi
  done
}

run_other() {
  printf '\n== %s\n' "$1"
  case $1 in
  fault_soak) "$peers/bin/python" "$bench/$1.py" --lull "$build/lull" --periods 6 --period 10 ;;
  *_soak) "$peers/bin/python" "$bench/$1.py" --lull "$build/lull" ;;
  simulation) LUA_CPATH="$build/?.so;;" lua5.4 "$bench/$1.lua" ;;
  *) "$build/lull" "$bench/$1.lua" ;;
  esac
}

if [[ ${1-} == --list ]]; then
  list_others
  exit
fi

provide "${build_needs[@]}" "${bench_needs[@]}"
install_peers >&2
# shellcheck disable=SC2119
build_lull

status=0 others=()
if [[ ${1-} == --only ]]; then others=("${@:2}"); else compare "$@" || status=$?; fi
if (($# == 0)); then mapfile -t others < <(list_others); fi
ulimit -n "$(ulimit -Hn)" # websocket.lua has 10,000 connections
for name in "${others[@]}"; do run_other "$name" || status=1; done
exit "$status"
