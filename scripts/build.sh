#!/usr/bin/env bash
# Builds the optimised program, build/freshgate. scripts/install-packages.sh installs what that needs.
#   --tests     also the unit tests, the simulator and the benchmark tools
#   --sanitize  all of those and the fuzzers, with clang, ASan and UBSan, into build-sanitize/
# Any further arguments name the targets to build.
# FRESHGATE_WERROR=ON in the environment makes warnings errors.
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-}" in
  "") folder=build options=(-DFRESHGATE_TESTS=OFF) ;;
  --tests) folder=build options=(-DFRESHGATE_TESTS=ON) ;;
  --sanitize)
    folder=build-sanitize
    options=(-DFRESHGATE_TESTS=ON -DFRESHGATE_FUZZ=ON -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19
      -DCMAKE_BUILD_TYPE=None "-DCMAKE_CXX_FLAGS=-O1 -gline-tables-only" "-DCMAKE_C_FLAGS=-O1")
    ;;
  *)
    echo "Usage: $0 [--tests | --sanitize] [TARGET...]" >&2
    exit 2
    ;;
esac
# A folder that exists keeps its generator.
[[ -f $folder/CMakeCache.txt ]] || options+=(-G Ninja)

cmake -S . -B "$folder" --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DCMAKE_UNITY_BUILD=ON \
  -DFRESHGATE_WERROR="${FRESHGATE_WERROR:-OFF}" "${options[@]}"
cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ${2:+--target "${@:2}"}
