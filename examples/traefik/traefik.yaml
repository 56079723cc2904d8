# Traefik on 8000. It finds the plugin under its working folder, so in examples/traefik, run: traefik
entryPoints:
  web:
    address: 127.0.0.1:8000
providers:
  file:
    filename: routes.yaml
experimental:
  localPlugins:
    weir:
      moduleName: weir
global:
  checkNewVersion: false
log:
  level: INFO
