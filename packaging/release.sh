#!/usr/bin/env bash
# Builds the portable program, and leaves a tarball and a Debian package for each architecture in
# build-portable/release, with SHA256SUMS. packaging/try-release.sh then runs them.
# Usage: packaging/release.sh [amd64] [arm64] [armhf]    (default: all three)
set -euo pipefail
umask 022
cd "$(dirname "$0")/.."

(($# > 0)) || set -- amd64 arm64 armhf
if [[ ! " $*" =~ ^( (amd64|arm64|armhf))+$ ]]; then
  echo "Usage: $0 [amd64] [arm64] [armhf]" >&2
  exit 2
fi
release=$PWD/build-portable/release
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# build ARCHITECTURE FOLDER
build() {
  packaging/make-sysroot.sh "$1"
  cmake -S . -B "$2" -G Ninja --log-level=WARNING --toolchain cmake/portable-toolchain.cmake \
    -DFRESHGATE_PORTABLE="$1" -DCMAKE_BUILD_TYPE=Release -DCMAKE_UNITY_BUILD=ON
  cmake --build "$2" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# make_tarball ARCHITECTURE FOLDER: it holds what belongs in /usr/local.
make_tarball() {
  local name
  name=freshgate-$(sed -n 's/^CMAKE_PROJECT_VERSION:.*=//p' "$2/CMakeCache.txt")-linux-$1
  DESTDIR=$scratch/$1 cmake --install "$2" --prefix /usr/local --strip >/dev/null
  mv "$scratch/$1/usr/local" "$scratch/$name"
  install -m 0644 packaging/Containerfile "$scratch/$name/share/freshgate"
  mkdir "$scratch/$name/share/freshgate/empty"
  tar --create --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner \
    --directory "$scratch" "$name" | gzip -9n >"$scratch/release/$name.tar.gz"
}

scripts/install-packages.sh portable
mkdir "$scratch/release"
for architecture in "$@"; do
  folder=build-portable/$architecture/build
  build "$architecture" "$folder"
  make_tarball "$architecture" "$folder"
  packaging/make-deb.sh "$folder" "$scratch/release" >/dev/null
done
(cd "$scratch/release" && sha256sum -- *) | tee "$scratch/SHA256SUMS"
mv "$scratch/SHA256SUMS" "$scratch/release"
rm -rf "$release"
mv "$scratch/release" "$release"
echo "They are in $release."
