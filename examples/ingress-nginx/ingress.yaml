apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    nginx.ingress.kubernetes.io/auth-url: http://weir.weir.svc.cluster.local:8080/v1/forward-auth/proxy=ingress-nginx
    # The rest gives callers the limit's status, message and headers, and lets requests pass if no node answers.
    # The controller needs allow-snippet-annotations: "true" and annotations-risk-level: Critical.
    nginx.ingress.kubernetes.io/auth-snippet: |
      # For a node with tokens: "Bearer TOKEN".
      proxy_set_header Weir-Authorization "";
      proxy_connect_timeout 250ms;
      proxy_read_timeout 1s;
      proxy_next_upstream off;
      error_page 502 504 = @weir_unlimited;
    nginx.ingress.kubernetes.io/configuration-snippet: |
      auth_request_set $weir_status $upstream_http_weir_status;
      auth_request_set $weir_message $upstream_http_weir_message;
      auth_request_set $weir_retry_after $upstream_http_retry_after;
      auth_request_set $weir_ratelimit $upstream_http_ratelimit;
      auth_request_set $weir_policy $upstream_http_ratelimit_policy;
      add_header RateLimit $weir_ratelimit always;
      add_header RateLimit-Policy $weir_policy always;
      error_page 403 = @weir_refused;
    nginx.ingress.kubernetes.io/server-snippet: |
      location @weir_refused {
        types {}
        default_type "text/plain; charset=utf-8";
        add_header RateLimit $weir_ratelimit always;
        add_header RateLimit-Policy $weir_policy always;
        add_header Retry-After $weir_retry_after always;
        if ($weir_status = 429) { return 429 "$weir_message\n"; }
        if ($weir_status = 503) { return 503 "$weir_message\n"; }
        return 403 "$weir_message\n";
      }
      location @weir_unlimited {
        return 204;
      }
spec:
  ingressClassName: nginx
  rules:
    - host: shop.example
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: shop, port: { number: 3000 } }
