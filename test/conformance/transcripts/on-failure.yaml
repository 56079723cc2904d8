about: With no node, each rule's onFailure decides, and a key that was spent stays spent. The client is back within 2 s
  of a node.
rules: { limits: { login: { limit: 1, per: 1m }, search: { limit: 1, per: 1m, onFailure: allow }, payout: { limit: 5, per: 1m, onFailure: deny } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":1,"per":"1m"},"search":{"limit":1,"per":"1m","onFailure":"allow"},"payout":{"limit":5,"per":"1m","onFailure":"deny"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 1, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000000, limit: 1, used: 1 }
  - down: a
  - open: a
  - wait: 38
  - open: a
  - wait: 75
  - open: a
  - wait: 150
  - open: a
  - wait: 300
  - open: a
  - wait: 600
  - open: a
  - wait: 750
  - open: a
  - wait: 750
  - open: a
  - wait: 750
  - open: a
  - wait: 750
  - open: a
  - wait: 750
  - open: a
  - wait: 750
  - open: a
  - wait: 750
  - open: a
  - wait: 750
  - open: a
  - wait: 750
  - open: a
  - wait: 87
  - call: { acquire: { rule: login, key: alice } }
  - told: { allowed: false, rule: login, key: alice, reason: over-limit, remaining: 0, retryAfterMs: 52000, resetMs: 52000, degraded: true, cost: 1, limit: 1, used: 1 }
  - call: { acquire: { rule: login, key: bob } }
  - told: { allowed: true, rule: login, key: bob, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 60000, degraded: true, cost: 1, limit: 1, used: 1 }
  - call: { acquire: { rule: login, key: bob } }
  - told: { allowed: false, rule: login, key: bob, reason: over-limit, remaining: 0, retryAfterMs: 60000, resetMs: 60000, degraded: true, cost: 1, limit: 1, used: 1 }
  - call: { acquire: { rule: search, key: alice } }
    times: 2
    estimated: [ used, remaining, resetMs ]
  - told: { allowed: true, rule: search, key: alice, reason: allowed, remaining: 1, retryAfterMs: 0, degraded: true, cost: 1, limit: 1, used: 0 }
  - told: { allowed: true, rule: search, key: alice, reason: allowed, remaining: 1, retryAfterMs: 0, degraded: true, cost: 1, limit: 1, used: 0 }
  - call: { acquire: { rule: payout, key: alice } }
    estimated: [ used, remaining, resetMs ]
  - told: { allowed: false, rule: payout, key: alice, reason: unavailable, remaining: 0, retryAfterMs: 1000, degraded: true, cost: 1, limit: 5, used: 0 }
  - up: a
  - wait: 663
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":1,"per":"1m"},"search":{"limit":1,"per":"1m","onFailure":"allow"},"payout":{"limit":5,"per":"1m","onFailure":"deny"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 58663, takesTickets: true }
    stream: 17
  - wait: 37
  - client: { id: 1, report: { client: client1, sequence: 1, writeBack: { id: client2, admitted: [ { rule: search, key: alice, tokens: [ 2 ], ageMs: [ 700 ] }, { rule: login, key: bob, tokens: [ 1 ], ageMs: [ 700 ] } ] } }, client: client1 }
    stream: 17
  - client: { id: 2, report: { client: client1, sequence: 2, usage: [ { rule: login, allowed: 1, refused: 2, degraded: 3, refusedKeys: [ alice, bob ], keys: [ { key: alice, refused: 1 }, { key: bob, allowed: 1, refused: 1 } ], ageMs: 0, spanMs: 700 }, { rule: login, allowed: 1, keys: [ { key: alice, allowed: 1 } ], ageMs: 7700, spanMs: 1000 }, { rule: search, allowed: 2, degraded: 2, keys: [ { key: alice, allowed: 2 } ], ageMs: 0, spanMs: 700 }, { rule: payout, refused: 1, degraded: 1, refusedKeys: [ alice ], keys: [ { key: alice, refused: 1 } ], ageMs: 0, spanMs: 700 } ] } }
    stream: 17
  - node: { id: 1, report: {}, time: 58700 }
    stream: 17
  - node: { id: 2, report: {}, time: 58700 }
    stream: 17
  - wait: 50
  - node: { fleet: { size: 1, processes: 2 }, time: 58750 }
    stream: 17
  - wait: 1250
  - call: { acquire: { rule: payout, key: alice } }
  - client: { id: 3, batch: { rules: [ payout ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 60226.562 }
    stream: 17
  - node: { id: 3, verdicts: { flags: [ 1 ], remaining: [ 4 ], resetMs: [ 60000 ], at: [ 1800000010000 ] }, time: 60000 }
    stream: 17
  - told: { allowed: true, rule: payout, key: alice, reason: allowed, remaining: 4, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000010000, limit: 5, used: 1 }
  - call: { peek: { rule: login, key: bob } }
  - client: { id: 4, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ bob ], costs: [ 1 ], operations: [ OPERATION_PEEK ], joined: [ false ], bounds: [ Infinity ] }, notAfter: 60225.225 }
    stream: 17
  - node: { id: 4, verdicts: { flags: [ 0 ], remaining: [ 0 ], waitMs: [ 58000 ], resetMs: [ 58000 ], at: [ 1800000010000 ] }, time: 60000 }
    stream: 17
  - told: { allowed: false, rule: login, key: bob, reason: over-limit, remaining: 0, retryAfterMs: 58000, resetMs: 58000, cost: 1, limit: 1, used: 1 }
