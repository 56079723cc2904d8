# Weir with an etcd and a Redis of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weir
resources:
  - ../../base
  - etcd.yaml
  - redis.yaml
patches:
  - path: stores.yaml
