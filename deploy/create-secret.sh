#!/bin/sh
# Creates the Secret weir-credentials in kubectl's current cluster, and never replaces one.
# WEIR_REDIS and WEIR_ETCD, if set, go into it for the external overlay.
set -eu
namespace=${1:-weir}
case $#:$namespace in
  [01]:[!-]*) ;;
  *) echo "usage: $0 [NAMESPACE]" >&2; exit 2 ;;
esac

found=$(kubectl get secret weir-credentials --namespace "$namespace" --ignore-not-found --output name)
if [ -n "$found" ]; then
  echo "The namespace $namespace already has weir-credentials, which may be in use. Nothing was changed." >&2
  exit 1
fi

client=$(openssl rand -hex 24)
admin=$(openssl rand -hex 24)
redis=$(openssl rand -hex 24)
found=$(kubectl get namespace "$namespace" --ignore-not-found --output name)
[ -n "$found" ] || kubectl create namespace "$namespace" --save-config

# Through a pipe, since other users of a machine can read a command's arguments.
{
  printf '%s\n' "client-token=$client" "admin-token=$admin" "redis-password=$redis"
  [ -z "${WEIR_REDIS:-}" ] || printf '%s\n' "redis-url=$WEIR_REDIS"
  [ -z "${WEIR_ETCD:-}" ] || printf '%s\n' "etcd-urls=$WEIR_ETCD"
} | kubectl create secret generic weir-credentials --namespace "$namespace" --from-env-file /dev/stdin
