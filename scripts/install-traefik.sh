#!/bin/sh
# Puts Traefik at the given path. Debian has no package of it, and `go install` cannot build it.
set -eu
VERSION=v3.7.1
mkdir -p "$(dirname "$1")"
bin=$(cd "$(dirname "$1")" && pwd)

if command -v traefik >/dev/null; then
  ln -sf "$(command -v traefik)" "$1"
elif command -v micromamba >/dev/null; then
  micromamba create -qy -p "$(dirname "$bin")/traefik" -c conda-forge traefik
  ln -sf ../traefik/bin/traefik "$1"
elif command -v brew >/dev/null; then
  brew install traefik
  ln -sf "$(brew --prefix)/bin/traefik" "$1"
else
  "$(dirname "$0")/install-tools.sh" curl
  archive=traefik_${VERSION}_linux_$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/').tar.gz
  release=https://github.com/traefik/traefik/releases/download/$VERSION
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  cd "$folder"
  curl -fsSL -O "$release/$archive" -O "$release/traefik_${VERSION}_checksums.txt" ||
    { echo "Could not download Traefik. Put traefik on PATH and run again." >&2; exit 1; }
  grep " $archive\$" "traefik_${VERSION}_checksums.txt" | sha256sum -c -
  tar -xzf "$archive" -C "$bin" traefik
fi
