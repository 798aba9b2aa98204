#!/usr/bin/env bash
# Installs the Debian packages that are missing from the named groups.
# Usage: scripts/install-packages.sh [build] [demo] [test] [package] [portable] [emulators] [lint] [sanitize] [bench]
# (default: build)
set -euo pipefail

declare -A groups=(
  [build]="g++ cmake ninja-build pkg-config libuv1-dev node-llhttp nlohmann-json3-dev libssl-dev
           libsqlite3-dev libcli11-dev libfmt-dev libwslay-dev libhowardhinnant-date-dev tzdata
           rapidjson-dev libspdlog-dev libboost-url1.81-dev libprotozero-dev libzstd-dev"
  [demo]="mosquitto mosquitto-clients"
  [test]="doctest-dev mosquitto mosquitto-clients openssl npm python3-pytest python3-pytest-xdist
          python3-paho-mqtt python3-jsonschema python3-cryptography iproute2 nftables faketime libfaketime sqlite3
          chromium chromium-driver python3-selenium prometheus haproxy dpkg-dev lintian systemd adduser ca-certificates
          rabbitmq-server erlang-base nats-server"
  [package]="dpkg-dev"
  [portable]="cmake ninja-build pkg-config clang-19 lld-19 llvm-19 dpkg-dev"
  [emulators]="qemu-user-static openssl tzdata"
  [sanitize]="clang-19 libclang-rt-19-dev llvm-19"
  [lint]="git clang-19 clang-format-19 clang-tidy-19 shellcheck python3-flake8 python3-markdown-it mypy npm"
  [bench]="doctest-dev mosquitto haproxy iproute2 gnuplot-nox"
)
groups[arm64]="${groups[portable]} qemu-user"
# Debian starts these as services. The project runs its own copies, on ports of their own.
services=(mosquitto haproxy prometheus rabbitmq-server)
# These have units for systemd only.
declare -A units=([nats-server]="nats-server.service" [erlang-base]="epmd.socket epmd.service")

is_installed() {
  # Other builds of Node.js bring their own npm, and conflict with Debian's.
  if [[ $1 == npm ]] && command -v npm >/dev/null; then return; fi
  dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -x installed >/dev/null
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

missing=()
for group in "${@:-build}"; do
  if [[ -z ${groups[$group]:-} ]]; then
    echo "Unknown group '$group'. The groups are: ${!groups[*]}" >&2
    exit 2
  fi
  for package in ${groups[$group]}; do
    if [[ " ${missing[*]} " != *" $package "* ]] && ! is_installed "$package"; then missing+=("$package"); fi
  done
done
if ((${#missing[@]} == 0)); then exit 0; fi

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian, so nothing is installed. You need the equivalents of: ${missing[*]}" >&2
  exit 0
fi
if ((EUID != 0)) && ! command -v sudo >/dev/null; then
  echo "There is no sudo here. Run this as root: apt-get install --no-install-recommends ${missing[*]}" >&2
  exit 1
fi

echo "Installing: ${missing[*]}"
as_root apt-get update -qq || echo "Not every package list could be updated; trying with those at hand." >&2
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
  -o DPkg::Lock::Timeout=300 "${missing[@]}"

for service in "${services[@]}"; do
  if [[ " ${missing[*]} " == *" $service "* ]]; then
    echo "Switching off the $service service that came with its package."
    if ! { as_root /usr/sbin/invoke-rc.d "$service" stop && as_root /usr/sbin/update-rc.d "$service" disable; }; then
      echo "The $service service could not be switched off, and may be running." >&2
    fi
  fi
done
for package in "${missing[@]}"; do
  for unit in ${units[$package]:-}; do
    echo "Switching off $unit, which came with its package."
    if ! { as_root systemctl disable "$unit" && { [[ ! -d /run/systemd/system ]] || as_root systemctl stop "$unit"; }; }; then
      echo "$unit could not be switched off, and may be running." >&2
    fi
  done
done
