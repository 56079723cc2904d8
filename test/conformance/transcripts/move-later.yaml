about: A node that drains asks again, so a client moves as soon as another node is ready.
rules: { limits: { login: { limit: 2, per: 1m } } }
steps:
  - down: b
  - call: { connect: { addresses: [ a, b ] } }
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":2,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - drain: a
  - node: { move: true, time: 50000 }
  - open: b
  - open: a
  - wait: 200
  - up: b
  - wait: 300
  - node: { move: true, time: 50500 }
  - open: b
  - node: { rules: '{"limits":{"login":{"limit":2,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50500, takesTickets: true }
    stream: 4
  - client: close
  - wait: 250
  - node: { fleet: { size: 1, processes: 2 }, time: 50750 }
    stream: 4
  - wait: 50
  - down: a
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 1, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 51025.525, client: client1 }
    stream: 4
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 1 ], resetMs: [ 60000 ], at: [ 1800000000800 ] }, time: 50800 }
    stream: 4
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 1, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000800, limit: 2, used: 1 }
