#!/usr/bin/env bash
# Makes a Debian package from a finished build, and prints its path. It compiles nothing and needs no root.
# Usage: packaging/make-deb.sh [BUILD_FOLDER [OUTPUT_FOLDER]]    (default: build, and the same)
# FRESHGATE_DEB_VERSION in the environment replaces the project's version.
set -euo pipefail
umask 022

project=$(realpath "$(dirname "$0")/..")
build=$(realpath -m "${1:-$project/build}")
output=$(realpath -m "${2:-$build}")

fail() {
  echo "$*" >&2
  exit 2
}

setting() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }

[[ -f $build/CMakeCache.txt && -x $build/freshgate ]] || fail "$build holds no build. Run scripts/build.sh first."
command -v dpkg-shlibdeps >/dev/null || fail "dpkg-shlibdeps is missing. Run scripts/install-packages.sh package."
[[ $(setting FRESHGATE_SANITIZE)$(setting FRESHGATE_FUZZ) != *ON* ]] || fail "$build is a sanitized build."
[[ $(setting CMAKE_BUILD_TYPE) == *Rel* ]] || echo "Warning: $build is not an optimised build." >&2

version=${FRESHGATE_DEB_VERSION:-$(setting CMAKE_PROJECT_VERSION)}
dpkg --validate-version "$version" || fail "'$version' cannot be the version of a package."
portable=$(setting FRESHGATE_PORTABLE)
architecture=${portable:-$(dpkg --print-architecture)}
# With the time of the last commit, the same build always gives the same package.
: "${SOURCE_DATE_EPOCH:=$(git -C "$project" log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tree=$scratch/debian/freshgate
manual=$tree/usr/share/doc/freshgate

install_files() {
  # Naming the only component leaves alone the install_manifest.txt of a real `cmake --install`.
  DESTDIR=$tree cmake --install "$build" --prefix /usr --component Unspecified >/dev/null
  [[ -x $tree/usr/bin/freshgate ]] || fail "$build does not install /usr/bin/freshgate. Build it again."
  "$(setting CMAKE_STRIP)" --remove-section=.comment --remove-section=.note "$tree/usr/bin/freshgate"
  install -D -m 0644 "$project/packaging/start/freshgate.json" "$tree/etc/freshgate/freshgate.json"
  gzip -9n "$tree/usr/share/man/man1/freshgate.1"
  # Up to Debian 12, a package keeps its units under /lib.
  if ! dpkg-query --search /usr/lib/systemd/system/basic.target &>/dev/null; then mv "$tree/usr/lib" "$tree/lib"; fi
}

install_notices() {
  install -m 0644 "$project/packaging/debian/copyright" "$manual"
  local library notice
  for library in libcli11-dev libhowardhinnant-date-dev libfmt-dev node-llhttp nlohmann-json3-dev rapidjson-dev \
    libspdlog-dev libboost-url1.81-dev libprotozero-dev; do
    [[ -z $portable ]] || break # that build has installed its own
    notice=/usr/share/doc/$library/copyright
    if [[ -f $notice ]]; then
      install -D -m 0644 "$notice" "$manual/third-party/$library"
    else
      echo "Warning: $notice is missing, so the package lacks that notice." >&2
    fi
  done
  printf 'freshgate (%s) unstable; urgency=medium\n\n  * Built from source. The changes are in CHANGELOG.md.\n\n -- %s  %s\n' \
    "$version" "$(sed -n 's/^Maintainer: //p' "$project/packaging/debian/control")" \
    "$(date --utc --rfc-email --date="@$SOURCE_DATE_EPOCH")" | gzip -9n >"$manual/changelog.gz"
}

needed_libraries() (
  cd "$scratch"
  touch debian/control
  dpkg-shlibdeps --warnings=0 -O "$tree/usr/bin/freshgate" | sed -n 's/^shlibs:Depends=\(.*\)/\1, /p'
)

write_control() {
  local size libraries=
  size=$(du --summarize --apparent-size --block-size=1K "$tree" | cut -f1)
  mkdir "$tree/DEBIAN"
  [[ -n $portable ]] || libraries=$(needed_libraries)
  sed "s/@version@/$version/; s/@architecture@/$architecture/; s/@size@/$size/; s/@libraries@/$libraries/" \
    "$project/packaging/debian/control" >"$tree/DEBIAN/control"
  install -m 0644 "$project/packaging/debian/conffiles" "$tree/DEBIAN"
  install -m 0755 "$project"/packaging/debian/{postinst,prerm,postrm} "$tree/DEBIAN"
  (cd "$tree" && find . \( -path ./DEBIAN -o -path ./etc \) -prune -o -type f -printf '%P\0' | sort -z |
    xargs -0 md5sum) >"$tree/DEBIAN/md5sums"
}

install_files
install_notices
write_control
mkdir -p "$output"
package=$output/freshgate_${version#*:}_$architecture.deb
dpkg-deb --root-owner-group --build "$tree" "$package" >/dev/null
echo "$package"
