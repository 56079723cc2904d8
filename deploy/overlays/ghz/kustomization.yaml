# ghz and ghz-web, beside either of the other overlays.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weir
resources:
  - ghz.yaml
  - ghz-web.yaml
images:
  # You supply this image, with ghz, ghz-web and curl on its PATH. The name below can never be pulled.
  - name: ghz
    newName: example.invalid/ghz
    newTag: yours
configMapGenerator:
  - name: ghz
    files: [acquire.json]
