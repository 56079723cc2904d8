# Weir on an etcd and a Redis that you already run. Their URLs hold passwords, so they come from the Secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weir
resources:
  - ../../base
patches:
  - path: stores.yaml
