about: A node that drains asks its clients to move. A client leaves it once another node has spoken.
rules: { limits: { login: { limit: 2, per: 1m } } }
steps:
  - call: { connect: { addresses: [ a, b ] } }
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":2,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 1, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 1 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 1, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000000, limit: 2, used: 1 }
  - drain: a
  - node: { move: true, time: 50000 }
  - open: b
  - node: { rules: '{"limits":{"login":{"limit":2,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
    stream: 2
  - client: close
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 1, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 50225.225, client: client1 }
    stream: 2
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
    stream: 2
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000000, limit: 2, used: 2 }
