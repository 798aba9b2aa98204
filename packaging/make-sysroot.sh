#!/usr/bin/env bash
# Unpacks the arm64 libraries that a cross-build needs into build-sysroot-arm64/, from this machine's apt sources.
# It needs no root, and installs nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

sysroot=$PWD/build-sysroot-arm64
packages=(libc6-dev libstdc++6 libuv1-dev libssl-dev libsqlite3-dev libcli11-dev libfmt-dev libwslay-dev libzstd-dev
  libhowardhinnant-date-dev nlohmann-json3-dev rapidjson-dev libspdlog-dev libboost-url1.81-dev libprotozero-dev)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch"/{lists,archives}/partial
touch "$scratch/status"
# The hooks belong to this machine's own packages, and some of them need root.
cat >"$scratch/apt.conf" <<END
#clear APT::Update;
#clear APT::Architectures;
APT { Architecture "arm64"; Architectures { "arm64"; }; Install-Recommends "false"; Sandbox::User "$(id -un)"; };
Dir { State::Lists "$scratch/lists"; State::status "$scratch/status"; Cache "$scratch"; };
Debug::NoLocking "true";
END
apt-get -c "$scratch/apt.conf" -qq update || echo "Not every package list could be fetched; trying the rest." >&2
apt-get -c "$scratch/apt.conf" -qq install --download-only "${packages[@]}"

rm -rf "$sysroot"
mkdir -p "$sysroot"/var/lib/dpkg/{info,updates}
database=$sysroot/var/lib/dpkg
for archive in "$scratch"/archives/*.deb; do
  dpkg-deb --extract "$archive" "$sysroot"
  # Enough of dpkg's records for dpkg-shlibdeps to tell which package has which library.
  name=$(dpkg-deb --field "$archive" Package)
  dpkg-deb --control "$archive" "$scratch/$name"
  for file in shlibs symbols; do
    [[ ! -f $scratch/$name/$file ]] || cp "$scratch/$name/$file" "$database/info/$name.$file"
  done
  { dpkg-deb --field "$archive" Package Version Architecture Maintainer Description
    printf 'Status: install ok installed\n\n'; } >>"$database/status"
  dpkg-deb --fsys-tarfile "$archive" | tar --list | sed "s|^\.|$sysroot|" >"$database/info/$name.list"
done

# An absolute link would lead to this machine's own libraries.
find "$sysroot" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
  ln --symbolic --force --no-dereference --relative "$sysroot$(readlink "$link")" "$link"
done
echo "$sysroot"
