limits:
  login: { limit: 3, per: 1h }
  tokens: { limit: 1000, per: 1h, mode: exact, plans: { pro: { limit: 5000 } } }
  roomy: { limit: 1000000000, per: 1h }
  counted: { limit: 1000000000, per: 1h }
  exact: { limit: 1000000000, per: 1h, mode: exact }
  tight: { limit: 1000, per: 1s, burst: 100 }
  slow: { limit: 1, per: 200ms, mode: exact }
  jobs: { concurrency: 1, expiresAfter: 1h }
  per-user: { limit: 2, per: 1h }
  per-key: { limit: 2, per: 1h }
  per-address: { limit: 2, per: 1h }
  per-endpoint: { limit: 2, per: 1h }
  streams: { concurrency: 1, expiresAfter: 1h }
breakers:
  payments: { consecutiveFailures: 2, openFor: 1h }
  timed: { consecutiveFailures: 1, openFor: 1h, timeout: 50ms }
  model: { limit: tokens, concurrency: jobs }
policies:
  site:
    user: { header: X-User }
    limits:
      - { rule: per-user, by: user, match: { route: /login }, message: Slow down. }
      - { rule: per-key, by: apiKey, match: { route: /api/* } }
      - { rule: streams, by: user, match: { route: /stream } }
  staff:
    match: { route: /staff }
    user: { header: X_Staff }
    limits: [{ rule: per-user, by: user }]
  other:
    trustedProxies: none
    limits:
      - { rule: per-user, by: user, match: { route: /v1/login } }
      - { rule: per-user, by: user, match: { header: { X-Plan: free } } }
      - { rule: per-address, by: ip, match: { route: /signup } }
      - { rule: per-endpoint, by: endpoint, match: { route: /items/:id } }
  items:
    limits: [{ rule: per-endpoint, by: endpoint, match: { route: /items/* } }]
