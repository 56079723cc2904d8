apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
  - scaling.yaml
  - network-policy.yaml
images:
  - name: weir
    newName: weir # where you pushed it
    newTag: 0.1.0
configMapGenerator:
  - name: weir-rules
    files: [rules/weir.yaml]
    # The name stays the same, so nodes reload a change and no pod restarts.
    options: { disableNameSuffixHash: true }
  - name: weir-access
    files: [access.yaml]
    options: { disableNameSuffixHash: true }
