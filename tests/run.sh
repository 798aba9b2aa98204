#!/usr/bin/env bash
# Installs what the tests need, builds, and runs the unit tests, the simulator and the end-to-end tests.
# Usage: tests/run.sh [--sanitize] [PYTEST ARGUMENTS...]    With those, it runs only end-to-end tests.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/stage.sh

folder=build kind=optimised build_option=--tests packages=(build test)
if [[ ${1:-} == --sanitize ]]; then
  shift
  folder=build-sanitize kind=sanitized build_option=--sanitize
  packages+=(sanitize)
  export FRESHGATE_SANITIZED=1 UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}
fi
export FRESHGATE=$PWD/$folder/freshgate

scripts/install-packages.sh "${packages[@]}"
# npm writes its own copy of the lock file last, so a newer copy means that nothing is left to install.
if [[ -f tests/e2e/package.json && ! tests/e2e/node_modules/.package-lock.json -nt tests/e2e/package-lock.json ]]; then
  stage "npm packages" npm ci --prefix tests/e2e --no-audit --no-fund
fi
stage "$kind build" scripts/build.sh "$build_option" freshgate

# shellcheck disable=SC2317 # called by stage
end_to_end() { /usr/bin/python3 -m pytest "$@"; }
# shellcheck disable=SC2317 # called by stage
unit_tests() {
  nice -n 19 scripts/build.sh "$build_option" &&
    nice -n 19 ctest --test-dir "$folder" --parallel "$(nproc)" --output-on-failure --no-tests=error --timeout 900
}

if (($# > 0)); then
  # Files and folders among the arguments take the place of the whole suite.
  [[ " $*" == *" tests/e2e"* ]] || set -- tests/e2e "$@"
  stage "$kind end-to-end tests" end_to_end -n 4 "$@"
  exit
fi

# The end-to-end tests mostly wait, so the others are built and run beside them, at the lowest priority.
unit_log=$(mktemp)
trap 'rm -f "$unit_log"' EXIT
stage "$kind unit tests and simulator" unit_tests >"$unit_log" 2>&1 &
unit_job=$!

status=0
# These count real seconds, which the sanitizers would stretch.
if [[ $kind == optimised ]]; then stage "tests of age, on real brokers" end_to_end tests/e2e -m side_by_side || status=1; fi
stage "$kind end-to-end tests" end_to_end tests/e2e -n 4 -m "not side_by_side" || status=1
wait "$unit_job" || status=1
cat "$unit_log"
exit "$status"
