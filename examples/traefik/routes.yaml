# Traefik on 8000, a Weir node's HTTP port on 8080 and the application on 3000. From the repository's root:
# traefik --entryPoints.web.address=127.0.0.1:8000 --providers.file.filename=examples/traefik/routes.yaml
http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [weir]
      service: app
  middlewares:
    weir:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/forward-auth
  services:
    app:
      loadBalancer:
        servers: [{ url: "http://127.0.0.1:3000" }]
