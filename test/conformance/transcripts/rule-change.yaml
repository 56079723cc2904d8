about: New rules are pushed. Usage is kept, and a refusal under the old limit is forgotten.
rules: { limits: { login: { limit: 2, per: 1m } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":2,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { acquire: { rule: login, key: alice, cost: 2 } }
  - client: { id: 1, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ], costs: [ 2 ], operations: [ OPERATION_UNSPECIFIED ], joined: [ false ], bounds: [ Infinity ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 60000, cost: 2, chargedAt: 1800000000000, limit: 2, used: 2 }
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 2, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 50225.225 }
  - node: { id: 2, verdicts: { flags: [ 0 ], remaining: [ 0 ], waitMs: [ 60000 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: false, rule: login, key: alice, reason: over-limit, remaining: 0, retryAfterMs: 60000, resetMs: 60000, cost: 1, limit: 2, used: 2 }
  - rules: { limits: { login: { limit: 5, per: 1m } } }
  - node: { rules: '{"limits":{"login":{"limit":5,"per":"1m"}}}', rulesRevision: 9, time: 50000 }
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 3, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 50225.225 }
  - node: { id: 3, verdicts: { flags: [ 1 ], remaining: [ 2 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 2, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000000, limit: 5, used: 3 }
