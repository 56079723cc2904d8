#!/bin/sh
# install-node.sh MAJOR FOLDER: puts that version's node, npm and npx in FOLDER/bin.
set -eu
major=$1
mkdir -p "$2/bin"
folder=$(cd "$2" && pwd)

if node --version 2>/dev/null | grep -q "^v$major\."; then
  from=$(dirname "$(command -v node)")
elif command -v micromamba >/dev/null; then
  micromamba create -qy -p "$folder/conda" -c conda-forge "nodejs=$major"
  from=$folder/conda/bin
else
  echo "Put Node $major on PATH, or micromamba to install it from conda-forge, and run again." >&2
  exit 1
fi
# Only these: conda's folder also holds an openssl, which would hide the system's.
for program in npm npx node; do ln -sf "$from/$program" "$folder/bin/$program"; done
