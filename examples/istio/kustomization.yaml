# Weir's bundled overlay, with limits/ as its --envoy-config.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weir
resources:
  - ../../deploy/overlays/bundled
configMapGenerator:
  - name: weir-envoy
    files: [limits/site.yaml]
    # The name stays the same, so nodes reload a change and no pod restarts.
    options: { disableNameSuffixHash: true }
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: weir
      spec:
        template:
          spec:
            containers:
              - name: weir
                env:
                  - { name: WEIR_ENVOY_CONFIG, value: /etc/weir-envoy }
                volumeMounts:
                  - { name: envoy, mountPath: /etc/weir-envoy, readOnly: true }
            volumes:
              - name: envoy
                configMap: { name: weir-envoy }
