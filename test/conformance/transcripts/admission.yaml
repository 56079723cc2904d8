about: A check goes to the node in a batch, and its verdict becomes a decision. It is reported later, for metrics.
rules: { limits: { login: { limit: 2, per: 1m } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":2,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 1, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 1 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 1, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000000, limit: 2, used: 1 }

  - note: The calls of one turn share a batch.
  - call: { acquire: { rule: login, key: bob } }
    times: 2
  - client: { id: 2, batch: { rules: [ login ], ruleIndexes: [ 0, 0 ], keys: [ bob, bob ] }, notAfter: 50225.225 }
  - node: { id: 2, verdicts: { flags: [ 1, 1 ], remaining: [ 1, 0 ], resetMs: [ 60000, 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: login, key: bob, reason: allowed, remaining: 1, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000000, limit: 2, used: 1 }
  - told: { allowed: true, rule: login, key: bob, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000000, limit: 2, used: 2 }
  - wait: 100
  - client: { id: 3, report: { client: client1, sequence: 1, usage: [ { rule: login, allowed: 3, allowedKeys: [ alice, bob, bob ], keys: [ { key: alice, allowed: 1 }, { key: bob, allowed: 2 } ] } ] } }
  - node: { id: 3, report: {}, time: 50100 }
  - wait: 150
  - node: { fleet: { size: 1, processes: 2 }, time: 50250 }
  - wait: 750
