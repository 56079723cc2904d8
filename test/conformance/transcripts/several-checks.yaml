about: The checks of one request are joined, and are charged together or not at all.
rules: { limits: { site: { limit: 100, per: 1m }, user: { limit: 1, per: 1m } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"site":{"limit":100,"per":"1m"},"user":{"limit":1,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { acquireAll: { checks: [ { rule: site, key: all }, { rule: user, key: alice } ] } }
  - client: { id: 1, batch: { rules: [ site, user ], ruleIndexes: [ 0, 1 ], keys: [ all, alice ], costs: [ 1, 1 ], operations: [ OPERATION_UNSPECIFIED, OPERATION_UNSPECIFIED ], joined: [ true, false ], bounds: [ Infinity, Infinity ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1, 1 ], remaining: [ 99, 0 ], resetMs: [ 60000, 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: user, key: alice, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000000, checks: [ { allowed: true, rule: site, key: all, reason: allowed, remaining: 99, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000000, limit: 100, used: 1 }, { allowed: true, rule: user, key: alice, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 60000, cost: 1, chargedAt: 1800000000000, limit: 1, used: 1 } ], limit: 1, used: 1 }

  - note: "The user is over the limit, so the site is not charged."
  - call: { acquireAll: { checks: [ { rule: site, key: all }, { rule: user, key: alice } ] } }
  - client: { id: 2, batch: { rules: [ site, user ], ruleIndexes: [ 0, 1 ], keys: [ all, alice ], costs: [ 1, 1 ], operations: [ OPERATION_UNSPECIFIED, OPERATION_UNSPECIFIED ], joined: [ true, false ], bounds: [ Infinity, Infinity ] }, notAfter: 50225.225 }
  - node: { id: 2, verdicts: { flags: [ 1, 0 ], remaining: [ 99, 0 ], waitMs: [ 0, 60000 ], resetMs: [ 60000, 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: false, rule: user, key: alice, reason: over-limit, remaining: 0, retryAfterMs: 60000, resetMs: 60000, cost: 1, checks: [ { allowed: true, rule: site, key: all, reason: allowed, remaining: 99, retryAfterMs: 0, resetMs: 60000, cost: 1, limit: 100, used: 1 }, { allowed: false, rule: user, key: alice, reason: over-limit, remaining: 0, retryAfterMs: 60000, resetMs: 60000, cost: 1, limit: 1, used: 1 } ], limit: 1, used: 1 }
  - call: { peek: { rule: site, key: all } }
  - client: { id: 3, batch: { rules: [ site ], ruleIndexes: [ 0 ], keys: [ all ], costs: [ 1 ], operations: [ OPERATION_PEEK ], joined: [ false ], bounds: [ Infinity ] }, notAfter: 50225.225 }
  - node: { id: 3, verdicts: { flags: [ 1 ], remaining: [ 99 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: site, key: all, reason: allowed, remaining: 99, retryAfterMs: 0, resetMs: 60000, cost: 1, limit: 100, used: 1 }
