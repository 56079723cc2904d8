# A Weir node's HTTP port on 8080 and the application on 3000. traefik.yaml loads this file and the plugin.
http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [weir]
      service: app
  middlewares:
    weir:
      plugin:
        weir:
          address: http://127.0.0.1:8080/v1/forward-auth/refuse=403
          timeout: 1s
          # For a node with tokens, add `token: TOKEN`.
  services:
    app:
      loadBalancer:
        servers: [{ url: "http://127.0.0.1:3000" }]
