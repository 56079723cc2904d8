# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a breaker that opens between two scrapes
    interval: 1m
    input_series:
      - series: 'weir_breaker_transitions_total{job="weir", breaker="payments", to="open"}'
        values: 0x5 1x20
    alert_rule_test:
      - { eval_time: 5m, alertname: WeirBreakerOpened }
      - eval_time: 7m
        alertname: WeirBreakerOpened
        exp_alerts:
          - exp_labels: { job: weir, breaker: payments, severity: warning }
            exp_annotations:
              summary: The breaker payments has opened.
      - { eval_time: 15m, alertname: WeirBreakerOpened }

  - name: a breaker that stays open, beside one that was forced
    interval: 1m
    input_series:
      - series: 'weir_breakers{job="weir", breaker="payments", state="open"}'
        values: 1x30
      - series: 'weir_breakers{job="weir", breaker="search", state="forced-open"}'
        values: 1x30
    alert_rule_test:
      - eval_time: 25m
        alertname: WeirBreakerOpened
        exp_alerts:
          - exp_labels: { job: weir, breaker: payments, severity: warning }
            exp_annotations:
              summary: The breaker payments has opened.

  - name: refusals, but not a small share or a trickle
    interval: 1m
    input_series:
      - series: 'weir_decisions_total{job="weir", rule="api", outcome="allowed"}'
        values: 0+600x20
      - series: 'weir_decisions_total{job="weir", rule="api", outcome="refused"}'
        values: 0+600x20
      - series: 'weir_decisions_total{job="weir", rule="site", outcome="allowed"}'
        values: 0+6000x20
      - series: 'weir_decisions_total{job="weir", rule="site", outcome="refused"}'
        values: 0+600x20
      - series: 'weir_decisions_total{job="weir", rule="login", outcome="refused"}'
        values: 0+6x20
    alert_rule_test:
      - { eval_time: 5m, alertname: WeirHighRefusalRate }
      - eval_time: 15m
        alertname: WeirHighRefusalRate
        exp_alerts:
          - exp_labels: { job: weir, rule: api, severity: warning }
            exp_annotations:
              summary: The rule api refuses 50% of its checks.

  - name: bans that rise, but not a steady stream
    interval: 1m
    input_series:
      - series: 'weir_bans_total{job="weir", rule="login"}'
        values: 0x80 0+5x20
      - series: 'weir_bans_total{job="weir", rule="scrape"}'
        values: 0+5x100
    alert_rule_test:
      - { eval_time: 80m, alertname: WeirBansRising }
      - eval_time: 88m
        alertname: WeirBansRising
        exp_alerts:
          - exp_labels: { job: weir, rule: login, severity: warning }
            exp_annotations:
              summary: Bans under the rule login are rising.

  - name: degraded decisions, but not a moment of them
    interval: 1m
    input_series:
      - series: 'weir_decisions_total{job="weir", rule="api", outcome="allowed"}'
        values: 0+600x30
      - series: 'weir_degraded_decisions_total{job="weir", rule="api"}'
        values: 0 0 50x10 50+300x15
    alert_rule_test:
      - { eval_time: 4m, alertname: WeirDegraded }
      - eval_time: 20m
        alertname: WeirDegraded
        exp_alerts:
          - exp_labels: { job: weir, severity: critical }
            exp_annotations:
              summary: Weir is deciding without its store.

  - name: Redis is down with no traffic
    interval: 1m
    input_series:
      - series: 'weir_store_up{job="weir", instance="a"}'
        values: 1x5 0x10
      - series: 'weir_store_up{job="weir", instance="b"}'
        values: 1x15
    alert_rule_test:
      - { eval_time: 5m, alertname: WeirDegraded }
      - eval_time: 10m
        alertname: WeirDegraded
        exp_alerts:
          - exp_labels: { job: weir, severity: critical }
            exp_annotations:
              summary: Weir is deciding without its store.

  - name: no leader, but not a change of leader
    interval: 1m
    input_series:
      - series: 'weir_leader{job="weir", instance="a"}'
        values: 1x2 0x20
      - series: 'weir_leader{job="weir", instance="b"}'
        values: 0x3 1x5 0x10
    alert_rule_test:
      - { eval_time: 5m, alertname: WeirNoLeader }
      - eval_time: 14m
        alertname: WeirNoLeader
        exp_alerts:
          - exp_labels: { job: weir, severity: critical }
            exp_annotations:
              summary: No Weir node leads, so shards are not reassigned.
      - { eval_time: 14m, alertname: WeirDown }

  - name: one node in trouble
    interval: 1m
    input_series:
      - series: 'weir_coordination_up{job="weir", instance="a"}'
        values: 1x10 0x10
      - series: 'weir_shed_requests_total{job="weir", instance="a"}'
        values: 0x10 0+9x10
      - series: 'weir_memory_evictions_total{job="weir", instance="a"}'
        values: 0x10 0+9x10
    alert_rule_test:
      - { eval_time: 10m, alertname: WeirEtcdUnreachable }
      - eval_time: 20m
        alertname: WeirEtcdUnreachable
        exp_alerts:
          - exp_labels: { job: weir, instance: a, severity: warning }
            exp_annotations:
              summary: The node a cannot reach etcd.
      - { eval_time: 10m, alertname: WeirShedding }
      - eval_time: 20m
        alertname: WeirShedding
        exp_alerts:
          - exp_labels: { job: weir, instance: a, severity: warning }
            exp_annotations:
              summary: The node a is overloaded.
      - { eval_time: 10m, alertname: WeirMemoryFull }
      - eval_time: 20m
        alertname: WeirMemoryFull
        exp_alerts:
          - exp_labels: { job: weir, instance: a, severity: warning }
            exp_annotations:
              summary: The node a has dropped counters that still had usage.

  - name: a problem that lasts, once for all nodes, but not a moment's or one with its own alert
    interval: 1m
    input_series:
      - series: 'weir_problems{job="weir", instance="a", kind="etcd-full"}'
        values: 0x5 1x5 0x5
      - series: 'weir_problems{job="weir", instance="b", kind="etcd-full"}'
        values: 0x5 1x5 0x5
      - series: 'weir_problems{job="weir", instance="a", kind="orphan-shards"}'
        values: 0x4 1 0x10
      - series: 'weir_problems{job="weir", instance="a", kind="redis-down"}'
        values: 1x15
    alert_rule_test:
      - { eval_time: 5m, alertname: WeirProblem }
      - eval_time: 8m
        alertname: WeirProblem
        exp_alerts:
          - exp_labels: { job: weir, kind: etcd-full, severity: warning }
            exp_annotations:
              summary: Weir has a problem of the kind etcd-full. Run weir status.
      - { eval_time: 14m, alertname: WeirProblem }

  - name: a caller that keeps coming with a refused token, but not one slip
    interval: 1m
    input_series:
      - series: 'weir_refused_tokens_total{job="weir", instance="a"}'
        values: 0x2 1x3 61+60x4 301x6
    alert_rule_test:
      - { eval_time: 5m, alertname: WeirTokenRefused }
      - eval_time: 10m
        alertname: WeirTokenRefused
        exp_alerts:
          - exp_labels: { job: weir, severity: critical }
            exp_annotations:
              summary: Weir keeps refusing a caller's token, so that caller's limits follow onFailure.
      - { eval_time: 16m, alertname: WeirTokenRefused }

  - name: every node is gone
    interval: 1m
    input_series:
      - series: 'weir_leader{job="weir", instance="a"}'
        values: 1x5 stale
    alert_rule_test:
      - { eval_time: 5m, alertname: WeirDown }
      - eval_time: 10m
        alertname: WeirDown
        exp_alerts:
          - exp_labels: { job: weir, severity: critical }
            exp_annotations:
              summary: No Weir node answers Prometheus.
