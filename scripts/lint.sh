#!/usr/bin/env bash
# Checks format, lint, types and layering. With --fix, formats the files first.
# Usage: scripts/lint.sh [--fix] [FILES]
#
# clang-tidy reads the compile commands of $LULL_BUILD (default: build), so build first.
# `.ci/run tools` installs the checkers.
# shellcheck source=scripts/setup.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

PATH=$tools/bin:$PATH

fix=false
if [[ ${1-} == --fix ]]; then
  fix=true
  shift
fi

files=()
for file; do
  if [[ ! -f $file ]]; then
    echo "lint: $file is not a file" >&2
    exit 2
  fi
  files+=("$(realpath --relative-to="$root" "$file")")
done
cd "$root"
if (($# == 0)); then
  while IFS= read -r -d '' file; do
    if [[ -f $file ]]; then files+=("$file"); fi
  done < <(git ls-files -z --cached --others --exclude-standard)
  ((${#files[@]} > 0)) || die "git lists no files here, so name those to check"
fi

failed=()

# check NAME PATTERN COMMAND...: runs the command on the files whose paths match, if any do.
check() {
  local name=$1 pattern=$2 file chosen=()
  shift 2
  for file in "${files[@]}"; do
    if [[ $file =~ $pattern ]]; then chosen+=("$file"); fi
  done
  if ((${#chosen[@]} > 0)) && ! "$@" "${chosen[@]}"; then failed+=("$name"); fi
}

tidy() {
  if [[ ! -f $build/compile_commands.json ]]; then
    echo "clang-tidy needs $build/compile_commands.json: build first"
    return 1
  fi
  # Without the analyzer's paths, which `clang-tidy -p build FILE` shows.
  printf '%s\0' "$@" |
    xargs -0 -n 1 -P "$(nproc)" clang-tidy --quiet -p "$build" --extra-arg=-I"$root/bindings" \
      --extra-arg=-Wno-ignored-optimization-argument --extra-arg=-fno-caret-diagnostics 2>&1 |
    awk '/: note: / { quiet = 1 } /(error|warning): / { quiet = 0 } !quiet'
}

# The language server always reads the whole tree, so its findings are narrowed to the files.
types() {
  local scratch status=0
  scratch=$(mktemp -d)
  lua-language-server --check=. --checklevel=Warning --logpath="$scratch" \
    --metapath="$scratch/meta" |
    sed -E 's/\x1b\[[0-9;]*m//g; s/.*\r//' >"$scratch/plain"
  if grep -q '^Diagnosis complete' "$scratch/plain"; then
    if grep -F -f <(printf '%s:\n' "$@") "$scratch/plain"; then status=1; fi
  else
    cat "$scratch/plain"
    status=1
  fi
  rm -rf "$scratch"
  return "$status"
}

# Given several files, node would check only the first.
syntax_of_scripts() { printf '%s\0' "$@" | xargs -0 -n 1 node --check; }

c='\.([ch]|[ch]pp)$'
lua='\.(lua|rockspec)$'
if $fix; then
  check clang-format "$c" clang-format -i
  check stylua "$lua" stylua
fi
check clang-format "$c" clang-format --dry-run --Werror
check stylua "$lua" stylua --check
check luacheck "$lua" luacheck --quiet --formatter plain
check shellcheck '\.sh$|^\.ci/[a-z]+$' shellcheck --external-sources
check pyflakes '\.py$' pyflakes3
check node '\.js$' syntax_of_scripts
check layers '^(runtime|bindings)/' lua5.4 scripts/layers.lua
check lua-language-server '^(bindings|scripts)/.*\.lua$' types
check clang-tidy '\.c(pp)?$' tidy

if ((${#failed[@]} > 0)); then
  echo "lint: failed: ${failed[*]}" >&2
  exit 1
fi
