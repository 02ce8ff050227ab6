#!/usr/bin/env bash
# Installs what is missing, builds lull if it is out of date, and runs it from the caller's folder.
# Usage: scripts/run.sh [ARGUMENTS OF LULL]
# shellcheck source=scripts/setup.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

# shellcheck disable=SC2119
build_lull
exec "$build/lull" "$@"
