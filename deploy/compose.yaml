# Three nodes, etcd and Redis for a laptop. Only the nodes are published, and only on loopback.
name: weir

x-node: &node
  build: { context: .., dockerfile: deploy/Dockerfile }
  read_only: true
  cap_drop: [ALL]
  depends_on: [etcd, redis]
  volumes: ["./base/rules:/etc/weir:ro"]
  healthcheck:
    test: [CMD, wget, -q, --spider, "http://127.0.0.1:8080/readyz"]
    interval: 5s

x-settings: &settings
  WEIR_LISTEN: 0.0.0.0:50051
  WEIR_HTTP: 0.0.0.0:8080
  WEIR_RULES: /etc/weir/weir.yaml
  WEIR_REDIS: redis://redis:6379
  WEIR_ETCD: http://etcd:2379
  WEIR_CLIENT_TOKEN: ${WEIR_CLIENT_TOKEN:?export a token, such as from openssl rand -hex 24}
  WEIR_ADMIN_TOKEN: ${WEIR_ADMIN_TOKEN:?export a token, such as from openssl rand -hex 24}

services:
  weir-1:
    <<: *node
    environment: { <<: *settings, WEIR_ADVERTISE: "weir-1:50051" }
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]
  weir-2:
    <<: *node
    environment: { <<: *settings, WEIR_ADVERTISE: "weir-2:50051" }
    ports: ["127.0.0.1:50052:50051", "127.0.0.1:8081:8080"]
  weir-3:
    <<: *node
    environment: { <<: *settings, WEIR_ADVERTISE: "weir-3:50051" }
    ports: ["127.0.0.1:50053:50051", "127.0.0.1:8082:8080"]
  etcd:
    image: registry.k8s.io/etcd:3.6.5-0
    command:
      - etcd
      - --data-dir=/data/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --auto-compaction-retention=1h
    volumes: ["etcd:/data"]
  redis:
    image: redis:8-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]

volumes:
  etcd:
  redis:
