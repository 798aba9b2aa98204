#!/usr/bin/env bash
# Tries each tarball that packaging/release.sh has made, in a root folder that holds nothing but the program and,
# for another architecture, qemu. It needs root, or user namespaces.
# Usage: packaging/try-release.sh [FOLDER]    (default: build-portable/release)
# shellcheck disable=SC2317 # stage calls the functions
set -euo pipefail
PATH=$PATH:/usr/sbin
release=$(realpath "${1:-$(dirname "$0")/../build-portable/release}")
cd "$(dirname "$0")/.."
source scripts/stage.sh

declare -A emulators=([amd64]=qemu-x86_64-static [arm64]=qemu-aarch64-static [armhf]=qemu-arm-static)
scratch=$(mktemp -d)
servers=()
trap 'kill "${servers[@]}" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

# Makes $root, and $FRESHGATE, which runs the program in there. Paths below $root keep their meaning.
prepare() {
  local architecture=${1##*-} emulator=
  architecture=${architecture%.tar.gz}
  root=$scratch/$architecture
  mkdir -p "$root/tmp"
  tar --extract --file "$1" --directory "$root" --strip-components=2 --wildcards '*/bin/freshgate'
  if [[ $architecture != "$(dpkg --print-architecture)" ]]; then
    emulator=/${emulators[$architecture]}
    cp "$(command -v "${emulator#/}")" "$root"
  fi
  export FRESHGATE=$root.sh TMPDIR=$root/tmp
  cat >"$FRESHGATE" <<END
#!/bin/bash
exec env -i unshare --map-root-user --root="$root" $emulator /freshgate "\${@#$root}"
END
  chmod +x "$FRESHGATE"
}

# says WORDS ARGUMENT...: whether the program, so run, prints the words.
says() {
  local output
  output=$("$FRESHGATE" "${@:2}" 2>&1) || true
  [[ $output == *"$1"* ]] || { echo "freshgate ${*:2}: expected '$1', and got: $output" >&2 && false; }
}

policy_in_zone() {
  printf '{"rules": [{"topics": ["t"], "kind": "command", "ttl": "1m",
                      "timestamp": {"field": "/t", "zone": "%s"}}]}' "$1" >"$root/tmp/policy.json"
}

time_zones() {
  local explain=(explain --policy /tmp/policy.json --topic t --payload '{"t": "2040-07-01T12:00:00"}')
  policy_in_zone UTC
  says deliver "${explain[@]}" --now 2040-07-01T12:00:30Z || return
  policy_in_zone Europe/Berlin
  says "time zone database (package tzdata)" check /tmp/policy.json || return
  install -D -m 0644 {,"$root"}/usr/share/zoneinfo/Europe/Berlin
  says deliver "${explain[@]}" --now 2040-07-01T10:00:30Z &&
    says timestamp_stale "${explain[@]}" --now 2040-07-01T12:00:30Z
}

start_tls_broker() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker.test \
    -addext subjectAltName=DNS:broker.test -keyout "$scratch/key.pem" -out "$scratch/cert.pem" 2>/dev/null
  until [[ -n ${port:-} ]] && ! grep -qs "$(printf ':%04X ' "$port")" /proc/net/tcp{,6}; do
    port=$((20000 + RANDOM % 10000))
  done
  printf '%s\n' "user $(id -un)" "listener $port 127.0.0.1" "allow_anonymous true" \
    "certfile $scratch/cert.pem" "keyfile $scratch/key.pem" >"$scratch/mosquitto.conf"
  mosquitto -c "$scratch/mosquitto.conf" >"$scratch/mosquitto.log" 2>&1 &
  servers+=($!)
  until grep -qsw running "$scratch/mosquitto.log"; do kill -0 $! && sleep 0.05 || return; done
}

# The target's own settings name plug-ins that a static program must not load.
names_and_tls() {
  local ask=(fleet status --broker "mqtts://broker.test:$port" --to 'sites/+')
  says "this system has no CA certificates" "${ask[@]}" || return
  install -D -m 0644 "$scratch/cert.pem" "$root/etc/pki/tls/certs/ca-bundle.crt"
  mkdir -p "$root/usr/lib/ssl"
  echo "127.0.0.1 broker.test" >"$root/etc/hosts"
  echo "hosts: myhostname [UNAVAIL=return] files" >"$root/etc/nsswitch.conf"
  printf '%s\n' "openssl_conf = init" "[init]" "providers = all" "[all]" "fips = on" "[on]" "activate = 1" \
    "[init]" "alg_section = algorithms" "[algorithms]" "default_properties = fips=yes" >"$root/usr/lib/ssl/openssl.cnf"
  says "no site has a status" "${ask[@]}"
}

scripts/install-packages.sh demo emulators
(cd "$release" && sha256sum --check --quiet SHA256SUMS)
start_tls_broker
status=0
for tarball in "$release"/*.tar.gz; do
  prepare "$tarball"
  stage "${root##*/}: the demo" examples/demo.sh || status=1
  stage "${root##*/}: time zones" time_zones || status=1
  stage "${root##*/}: names and TLS" names_and_tls || status=1
done
exit "$status"
