#!/bin/sh
# Installs Go if it is missing, and refuses one that is too old to fetch the toolchain that a go.mod names.
set -eu
"$(dirname "$0")/install-tools.sh" go

# Go 1.21 brought this setting.
[ -z "$(go env GOTOOLCHAIN)" ] || exit 0
echo "This needs Go 1.21 or later on PATH, and found $(go env GOVERSION). Get one from https://go.dev/dl or conda-forge." >&2
exit 1
