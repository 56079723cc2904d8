# docs/operations.md says what to do for each. Give each cluster a `job` of its own.
groups:
  - name: weir
    rules:
      - alert: WeirBreakerOpened
        # The first part catches one that opened and closed between two scrapes.
        expr: |
          sum by (job, breaker) (increase(weir_breaker_transitions_total{to="open"}[5m])) > 0
          or max by (job, breaker) (weir_breakers{state=~"open|half-open"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "The breaker {{ $labels.breaker }} has opened."

      - alert: WeirHighRefusalRate
        expr: |
          sum by (job, rule) (rate(weir_decisions_total{outcome="refused"}[5m]))
            / sum by (job, rule) (rate(weir_decisions_total[5m])) > 0.2
          and sum by (job, rule) (rate(weir_decisions_total{outcome="refused"}[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The rule {{ $labels.rule }} refuses {{ $value | humanizePercentage }} of its checks."

      - alert: WeirBansRising
        # At least ten in ten minutes, and three times the pace of the hour before.
        expr: |
          sum by (job, rule) (increase(weir_bans_total[10m])) >= 10
          unless sum by (job, rule) (rate(weir_bans_total[10m]))
            < 3 * sum by (job, rule) (rate(weir_bans_total[1h] offset 10m))
        labels: { severity: warning }
        annotations:
          summary: "Bans under the rule {{ $labels.rule }} are rising."

      - alert: WeirDegraded
        expr: |
          sum by (job) (rate(weir_degraded_decisions_total[2m])) / sum by (job) (rate(weir_decisions_total[2m])) > 0.01
          or min by (job) (weir_store_up) == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Weir is deciding without its store.

      - alert: WeirNoLeader
        expr: max by (job) (weir_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Weir node leads, so shards are not reassigned.

      - alert: WeirEtcdUnreachable
        expr: weir_coordination_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The node {{ $labels.instance }} cannot reach etcd."

      - alert: WeirShedding
        expr: rate(weir_shed_requests_total[2m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The node {{ $labels.instance }} is overloaded."

      - alert: WeirMemoryFull
        expr: increase(weir_memory_evictions_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The node {{ $labels.instance }} has dropped counters that still had usage."

      - alert: WeirTokenRefused
        expr: sum by (job) (increase(weir_refused_tokens_total[2m])) > 5
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Weir keeps refusing a caller's token, so that caller's limits follow onFailure.

      - alert: WeirProblem
        # The kinds left out have alerts of their own, above.
        expr: max by (job, kind) (weir_problems{kind!~"redis-down|etcd-down|no-leader|token-refused"}) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Weir has a problem of the kind {{ $labels.kind }}. Run weir status."

      - alert: WeirDown
        # With no node, none of the alerts above can fire.
        expr: group by (job) (last_over_time(weir_leader[1h])) unless group by (job) (weir_leader)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Weir node answers Prometheus.
