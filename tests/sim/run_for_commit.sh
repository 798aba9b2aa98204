#!/usr/bin/env bash
# Runs seeds that no other commit runs. They follow from its files, so a rebase or a new message that changes
# none cannot hide a failure. Outside a git checkout they begin at 1.
# Usage: tests/sim/run_for_commit.sh SIM SEEDS
set -euo pipefail

tree=$(git -C "$(dirname "$0")" rev-parse --verify --quiet 'HEAD^{tree}' 2>/dev/null) || tree=0
exec "$1" --first $((16#${tree:0:8} * 1000000 + 1)) --seeds "$2"
