#!/usr/bin/env bash
# Runs seeds that no other commit runs. Outside a git checkout they begin at 1.
# Usage: tests/sim/run_for_commit.sh SIM SEEDS
set -euo pipefail

commit=$(git -C "$(dirname "$0")" rev-parse HEAD 2>/dev/null) || commit=0
exec "$1" --first $((16#${commit:0:8} * 1000000 + 1)) --seeds "$2"
