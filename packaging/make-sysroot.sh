#!/usr/bin/env bash
# Unpacks the libraries of the portable build into build-portable/ARCHITECTURE/sysroot, from this machine's Debian
# mirror. It needs no root, installs nothing, and changes nothing if those libraries are still the newest.
# Usage: packaging/make-sysroot.sh [amd64 | arm64 | armhf]    (default: arm64)
set -euo pipefail
cd "$(dirname "$0")/.."

# Debian 13, because its 32-bit libraries are the first to count time in 64 bits.
release=trixie
packages=(libc6-dev libstdc++-14-dev libuv1-dev libssl-dev zlib1g-dev libzstd-dev libsqlite3-dev libllhttp-dev
  libcli11-dev libfmt-dev libwslay-dev libhowardhinnant-date-dev nlohmann-json3-dev rapidjson-dev libspdlog-dev
  libboost-url1.83-dev libprotozero-dev)
# Debian has no static library of these.
sources=(wslay howardhinnant-date)

architecture=${*:-arm64}
if [[ ! $architecture =~ ^(amd64|arm64|armhf)$ ]]; then
  echo "Usage: $0 [amd64 | arm64 | armhf]" >&2
  exit 2
fi
sysroot=$PWD/build-portable/$architecture/sysroot

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch"/{lists,archives}/partial "$scratch/no-parts"
touch "$scratch/status"

# mirror_of LABEL
mirror_of() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Label: $1" | sort -u | sed -n 1p | grep . ||
    { echo "apt knows no source labelled $1. Add it, and run apt-get update." >&2 && false; }
}
main=$(mirror_of Debian)
security=$(mirror_of Debian-Security)
for kind in deb deb-src; do
  echo "$kind $main $release main"
  echo "$kind $security $release-security main"
done >"$scratch/sources.list"

# The hooks belong to this machine's own packages, and some of them need root.
cat >"$scratch/apt.conf" <<END
#clear APT::Update;
#clear APT::Architectures;
APT { Architecture "$architecture"; Architectures { "$architecture"; }; Install-Recommends "false"; };
APT::Sandbox::User "$(id -un)";
Dir { State::Lists "$scratch/lists"; State::status "$scratch/status"; Cache "$scratch"; };
Dir::Etc { SourceList "$scratch/sources.list"; SourceParts "$scratch/no-parts"; };
Debug::NoLocking "true";
END
apt() { apt-get -c "$scratch/apt.conf" -qq "$@"; }
apt update --error-on=any

apt install --print-uris "${packages[@]}" | cut -d ' ' -f 2 | sort >"$scratch/packages.txt"
if cmp -s "$scratch/packages.txt" "$sysroot/packages.txt"; then exit 0; fi
apt install --download-only "${packages[@]}"
(cd "$scratch" && apt source --download-only "${sources[@]}" >/dev/null)

# The build goes too: unpacked files keep their old dates, so it would not notice them.
rm -rf "$(dirname "$sysroot")"
mkdir -p "$sysroot/usr/src"
for archive in "$scratch"/archives/*.deb; do dpkg-deb --extract "$archive" "$sysroot"; done
for source in "${sources[@]}"; do
  dpkg-source -q --no-check --no-copy --extract "$scratch/$source"_*.dsc "$sysroot/usr/src/$source"
done
[[ -e $sysroot/lib ]] || ln --symbolic usr/lib "$sysroot/lib"
# An absolute link would lead to this machine's own libraries.
find "$sysroot" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
  ln --symbolic --force --no-dereference --relative "$sysroot$(readlink "$link")" "$link"
done
cp "$scratch/packages.txt" "$sysroot"
