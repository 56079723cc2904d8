about: With no node, a client goes on from the last level that it heard. Afterwards it writes back what it admitted.
rules: { limits: { login: { limit: 3, per: 1m } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":3,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 1, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 2 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 2, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000000, limit: 3, used: 1 }
  - down: a
  - open: a
  - call: { acquire: { rule: login, key: alice, cost: 2 } }
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 60000, degraded: true, cost: 2, limit: 3, used: 3 }
  - call: { acquire: { rule: login, key: alice } }
  - told: { allowed: false, rule: login, key: alice, reason: over-limit, remaining: 0, retryAfterMs: 60000, resetMs: 60000, degraded: true, cost: 1, limit: 3, used: 3 }

  - note: "It tries again, ever less often."
  - wait: 38
  - open: a
  - wait: 75
  - open: a
  - wait: 150
  - open: a
  - wait: 37
  - up: a
  - wait: 263
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":3,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50563, takesTickets: true }
    stream: 6
  - wait: 37
  - client: { id: 1, report: { client: client1, sequence: 1, writeBack: { id: client2, admitted: [ { rule: login, key: alice, tokens: [ 2 ], ageMs: [ 600 ] } ] } }, client: client1 }
    stream: 6
  - client: { id: 2, report: { client: client1, sequence: 2, usage: [ { rule: login, allowed: 2, refused: 1, degraded: 2, refusedKeys: [ alice ], keys: [ { key: alice, allowed: 2, refused: 1 } ], ageMs: 0, spanMs: 600 } ] } }
    stream: 6
  - node: { id: 1, report: {}, time: 50600 }
    stream: 6
  - node: { id: 2, report: {}, time: 50600 }
    stream: 6
  - wait: 150
  - node: { fleet: { size: 1, processes: 2 }, time: 50750 }
    stream: 6
  - wait: 1050

  - note: The store now counts all three.
  - call: { peek: { rule: login, key: alice } }
  - client: { id: 3, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ], costs: [ 1 ], operations: [ OPERATION_PEEK ], joined: [ false ], bounds: [ Infinity ] }, notAfter: 52026.462 }
    stream: 6
  - node: { id: 3, verdicts: { flags: [ 0 ], remaining: [ 0 ], waitMs: [ 58200 ], resetMs: [ 58200 ], at: [ 1800000001800 ] }, time: 51800 }
    stream: 6
  - told: { allowed: false, rule: login, key: alice, reason: over-limit, remaining: 0, retryAfterMs: 58200, resetMs: 58200, cost: 1, limit: 3, used: 3 }
