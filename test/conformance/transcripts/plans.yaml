about: A call names its plan, or brings its own limit. A plan that the rule lacks is an error.
rules: { limits: { reports: { limit: 2, per: 1h, callerLimit: true, plans: { pro: { limit: 10 } }, overrides: { acme: { limit: 4 } } } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"reports":{"limit":2,"per":"1h","callerLimit":true,"plans":{"pro":{"limit":10}},"overrides":{"acme":{"limit":4}}}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, rulesDigest: 1EBmDoZnCE871Zvt, takesTickets: true }
  - told: { connected: true }
  - call: { acquire: { rule: reports, key: alice, plan: pro, cost: 3 } }
    as: planned
  - client: { id: 1, batch: { rules: [ reports ], ruleIndexes: [ 0 ], keys: [ alice ], costs: [ 3 ], operations: [ OPERATION_UNSPECIFIED ], joined: [ false ], bounds: [ Infinity ], terms: [ { plan: pro } ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 7 ], resetMs: [ 3600000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: reports, key: alice, reason: allowed, remaining: 7, retryAfterMs: 0, resetMs: 3600000, cost: 3, chargedAt: 1800000000000, limit: 10, used: 3 }
  - call: { settle: { decision: planned, cost: 5 } }
  - client: { id: 2, report: { client: client1, sequence: 1, settlements: [ { rule: reports, key: alice, charged: 3, chargedAt: 1800000000000, cost: 5, id: settlement1, terms: { plan: pro } } ] } }
  - node: { id: 2, report: { chargedAt: [ 0 ], unsettled: [ "" ] }, time: 50000 }
  - told: { settled: true }
  - call: { acquire: { rule: reports, key: alice, limit: 6 } }
  - client: { id: 3, batch: { rules: [ reports ], ruleIndexes: [ 0 ], keys: [ alice ], terms: [ { limit: 6 } ] }, notAfter: 50225.225 }
  - node: { id: 3, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 3600000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: reports, key: alice, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 3600000, cost: 1, chargedAt: 1800000000000, limit: 6, used: 6 }
  - call: { acquire: { rule: reports, key: alice, plan: gold } }
  - told: { error: unknown-rule }
  - call: { acquire: { rule: reports, key: acme, cost: 3 } }
  - client: { id: 4, batch: { rules: [ reports ], ruleIndexes: [ 0 ], keys: [ acme ], costs: [ 3 ], operations: [ OPERATION_UNSPECIFIED ], joined: [ false ], bounds: [ Infinity ] }, notAfter: 50225.225 }
  - node: { id: 4, verdicts: { flags: [ 1 ], remaining: [ 1 ], resetMs: [ 3600000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: reports, key: acme, reason: allowed, remaining: 1, retryAfterMs: 0, resetMs: 3600000, cost: 3, chargedAt: 1800000000000, limit: 4, used: 3 }
  - call: { acquire: { rule: reports, key: acme, cost: 5 } }
  - client: { id: 5, batch: { rules: [ reports ], ruleIndexes: [ 0 ], keys: [ acme ], costs: [ 5 ], operations: [ OPERATION_UNSPECIFIED ], joined: [ false ], bounds: [ Infinity ] }, notAfter: 50225.225 }
  - node: { id: 5, verdicts: { flags: [ 0 ], remaining: [ 1 ], waitMs: [ Infinity ], resetMs: [ 3600000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: false, rule: reports, key: acme, reason: exceeds-capacity, remaining: 1, resetMs: 3600000, cost: 5, limit: 4, used: 3 }

  - note: "In an outage, a key keeps the limit of its override."
  - down: a
  - open: a
  - call: { acquire: { rule: reports, key: acme } }
  - told: { allowed: true, rule: reports, key: acme, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 3600000, degraded: true, cost: 1, limit: 4, used: 4 }
  - call: { acquire: { rule: reports, key: acme } }
  - told: { allowed: false, rule: reports, key: acme, reason: over-limit, remaining: 0, retryAfterMs: 3600000, resetMs: 3600000, degraded: true, cost: 1, limit: 4, used: 4 }
