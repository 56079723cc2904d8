#!/bin/sh
# Installs those of the named programs that are missing, with the system's package manager.
set -eu
# Debian keeps nginx here.
PATH=$PATH:/usr/sbin

debian_package() {
  case $1 in
    etcd) echo etcd-server ;;
    go) echo golang-go ;;
    *) echo "$1" ;;
  esac
}

brew_package() {
  case $1 in
    redis-server) echo redis ;;
    *) echo "$1" ;;
  esac
}

missing=
for program in "$@"; do
  command -v "$program" >/dev/null || missing="$missing $program"
done
[ -n "$missing" ] || exit 0

echo "Installing:$missing"
if command -v apt-get >/dev/null; then
  sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  $sudo apt-get update -qq
  for program in $missing; do
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$(debian_package "$program")"
  done
elif command -v brew >/dev/null; then
  for program in $missing; do brew install "$(brew_package "$program")"; done
else
  echo "Found neither apt-get nor brew. Put these on PATH and run again:$missing" >&2
  exit 1
fi
