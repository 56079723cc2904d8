# A job for your prometheus.yml. It scrapes each Pod: through the Service, the nodes' counters would mix.
scrape_configs:
  - job_name: weir
    kubernetes_sd_configs:
      - role: pod
        namespaces: { names: [weir] }
        selectors: [{ role: pod, label: app.kubernetes.io/name=weir }]
    authorization:
      credentials_file: /etc/weir/client-token
    relabel_configs:
      # A node that is not ready is scraped too, since its metrics say why.
      - source_labels: [__meta_kubernetes_pod_phase, __meta_kubernetes_pod_container_port_name]
        regex: Running;http
        action: keep
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
