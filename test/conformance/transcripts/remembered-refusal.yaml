about: A client repeats a refusal by itself, for at most a second.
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
  - wait: 100
  - client: { id: 3, report: { client: client1, sequence: 1, usage: [ { rule: login, allowed: 1, refused: 1, allowedKeys: [ alice ], refusedKeys: [ alice ], keys: [ { key: alice, allowed: 1, refused: 1 } ] } ] } }
  - node: { id: 3, report: {}, time: 50100 }
  - wait: 150
  - node: { fleet: { size: 1, processes: 2 }, time: 50250 }
  - wait: 150

  - note: "Nothing crosses the wire, and the retry time has counted down."
  - call: { acquire: { rule: login, key: alice } }
  - told: { allowed: false, rule: login, key: alice, reason: over-limit, remaining: 0, retryAfterMs: 59600, resetMs: 59600, cost: 1, limit: 2, used: 2 }
  - wait: 100
  - client: { id: 4, report: { client: client1, sequence: 2, usage: [ { rule: login, refused: 1, refusedKeys: [ alice ], keys: [ { key: alice, refused: 1 } ] } ] } }
  - node: { id: 4, report: {}, time: 50500 }
  - wait: 600

  - note: "After a second, the node is asked again."
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 5, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 51326.325 }
  - node: { id: 5, verdicts: { flags: [ 0 ], remaining: [ 0 ], waitMs: [ 58900 ], resetMs: [ 58900 ], at: [ 1800000001100 ] }, time: 51100 }
  - told: { allowed: false, rule: login, key: alice, reason: over-limit, remaining: 0, retryAfterMs: 58900, resetMs: 58900, cost: 1, limit: 2, used: 2 }
