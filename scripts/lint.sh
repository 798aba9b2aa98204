#!/usr/bin/env bash
# Runs every linter over the files that git does not ignore.
#   scripts/lint.sh         the quick ones
#   scripts/lint.sh --tidy  clang-tidy, which takes minutes and needs `scripts/build.sh --sanitize` first
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/stage.sh

# for_files PATTERNS COMMAND...: the command, with the matching files as its last arguments.
for_files() {
  local patterns
  read -ra patterns <<<"$1"
  git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}" | xargs -0 "${@:2}"
}

# Sources and headers are checked through the batches in which the build compiles them.
tidy() {
  sed -n 's/^ *"file": "\(.*\.c[px][px]\)",\?$/\1/p' build-sanitize/compile_commands.json | grep . |
    xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy-19 -p build-sanitize --config-file=.clang-tidy --quiet \
      --extra-arg=-fno-caret-diagnostics
}

main() {
  local status=0
  case "$*" in
    --tidy)
      stage clang-tidy tidy || status=1
      ;;
    "")
      stage clang-format for_files '*.cpp *.hpp' clang-format-19 --dry-run --Werror || status=1
      stage shellcheck for_files '*.sh .ci/run packaging/debian/p*' shellcheck --external-sources || status=1
      stage flake8 for_files '*.py' /usr/bin/python3 -m flake8 || status=1
      stage mypy for_files 'scripts/*.py tests/bench/*.py :!tests/bench/journal.py' /usr/bin/python3 -m mypy --strict --cache-dir=/dev/null || status=1
      stage "include rules" scripts/check_includes.py || status=1
      stage "tests of the scripts" /usr/bin/python3 -m pytest -q -p no:cacheprovider tests/scripts || status=1
      ;;
    *)
      echo "Usage: $0 [--tidy]" >&2
      status=2
      ;;
  esac
  return "$status"
}

main "$@"
