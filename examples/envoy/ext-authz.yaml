# Envoy on 8000, a Weir node's HTTP port on 8080 and the application on 3000.
# From the repository's root: envoy -c examples/envoy/ext-authz.yaml
static_resources:
  listeners:
    - address:
        socket_address: { address: 127.0.0.1, port_value: 8000 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: site
                # Appends the peer to X-Forwarded-For. Without it, a visitor could name any address there.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes: [{ match: { prefix: / }, route: { cluster: app } }]
                http_filters:
                  # Envoy takes a 5xx for an outage, so such a refusal comes as a 429 with its true status in a header.
                  - name: envoy.filters.http.lua
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                      default_source_code:
                        inline_string: |
                          function envoy_on_response(response)
                            local status = response:headers():get("weir-status")
                            if status then response:headers():replace(":status", status) end
                            response:headers():remove("weir-status")
                          end
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      # If no node answers, the request passes.
                      failure_mode_allow: true
                      # Policies may read any header.
                      allowed_headers:
                        patterns: [{ safe_regex: { regex: ".*" } }]
                      http_service:
                        server_uri: { uri: "http://weir", cluster: weir, timeout: 1s }
                        # Any other option goes before proxy=envoy.
                        path_prefix: /v1/forward-auth/proxy=envoy
                        # For a node with tokens:
                        # authorization_request:
                        #   headers_to_add: [{ key: Weir-Authorization, value: Bearer TOKEN }]
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns: [{ prefix: ratelimit }, { prefix: x-ratelimit- }]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: weir
      connect_timeout: 0.25s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http_protocol_options: {} }
          # Shorter than the node's, so that Envoy never writes to a connection that the node is closing.
          common_http_protocol_options: { idle_timeout: 4s }
      load_assignment:
        cluster_name: weir
        endpoints:
          - lb_endpoints: [{ endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 8080 } } } }]
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints: [{ endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 3000 } } } }]
