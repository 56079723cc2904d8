#!/bin/sh
# Prints a PodMonitor and a PrometheusRule, for the Prometheus Operator. Apply them in Weir's namespace.
# Each argument is a label for both, such as the one by which your Prometheus selects them.
set -eu
labels='app.kubernetes.io/name: weir'
for label; do
  case $label in
    *[!A-Za-z0-9._/=-]* | *=*=*) ;;
    [!-]*=*) labels="$labels, \"${label%=*}\": \"${label#*=}\""; continue ;;
  esac
  echo "usage: $0 [LABEL=VALUE]..." >&2
  exit 2
done

cat <<END
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: weir
  labels: { $labels }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: weir }
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: { name: weir-credentials, key: client-token }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: weir
  labels: { $labels }
spec:
END
sed 's/^./  &/' "$(dirname "$0")/alerts.yaml"
