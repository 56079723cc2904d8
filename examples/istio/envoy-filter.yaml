# Makes Istio's ingress gateway ask Weir about each request. Replace TOKEN with one that may use @envoy/site/*.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: weir
  namespace: istio-system
spec:
  workloadSelector:
    labels: { istio: ingressgateway }
  configPatches:
    - applyTo: CLUSTER
      match: { context: GATEWAY }
      patch:
        operation: ADD
        value:
          name: weir
          type: STRICT_DNS
          connect_timeout: 1s
          typed_extension_protocol_options:
            envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
              "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
              explicit_http_config: { http2_protocol_options: {} }
          load_assignment:
            cluster_name: weir
            endpoints:
              - lb_endpoints:
                  - endpoint:
                      address:
                        socket_address: { address: weir.weir.svc.cluster.local, port_value: 50051 }

    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter: { name: envoy.filters.http.router }
      patch:
        operation: INSERT_BEFORE
        value:
          name: envoy.filters.http.ratelimit
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
            domain: site
            # If no node answers in this time, the request passes.
            timeout: 0.1s
            failure_mode_deny: false
            enable_x_ratelimit_headers: DRAFT_VERSION_03
            rate_limit_service:
              transport_api_version: V3
              grpc_service:
                envoy_grpc: { cluster_name: weir }
                initial_metadata: [{ key: authorization, value: Bearer TOKEN }]

    # Each item makes one descriptor, which limits/site.yaml matches.
    - applyTo: VIRTUAL_HOST
      match: { context: GATEWAY }
      patch:
        operation: MERGE
        value:
          rate_limits:
            - actions:
                - remote_address: {}
            - actions:
                - header_value_match:
                    descriptor_value: login
                    headers: [{ name: ":path", string_match: { prefix: /login, ignore_case: true } }]
                - remote_address: {}
