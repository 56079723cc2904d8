about: A settlement replaces an estimate with the true cost. It quotes the time of the charge.
rules: { limits: { tokens: { limit: 1000, per: 1h } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"tokens":{"limit":1000,"per":"1h"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { acquire: { rule: tokens, key: alice, cost: 100 } }
    as: estimate
  - client: { id: 1, batch: { rules: [ tokens ], ruleIndexes: [ 0 ], keys: [ alice ], costs: [ 100 ], operations: [ OPERATION_UNSPECIFIED ], joined: [ false ], bounds: [ Infinity ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 900 ], resetMs: [ 3600000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: tokens, key: alice, reason: allowed, remaining: 900, retryAfterMs: 0, resetMs: 3600000, cost: 100, chargedAt: 1800000000000, limit: 1000, used: 100 }
  - wait: 50
  - call: { settle: { decision: estimate, cost: 40 } }
  - client: { id: 2, report: { client: client1, sequence: 1, settlements: [ { rule: tokens, key: alice, charged: 100, chargedAt: 1800000000000, cost: 40, id: settlement1 } ] } }
  - node: { id: 2, report: { chargedAt: [ 0 ], unsettled: [ "" ] }, time: 50050 }
  - told: { settled: true }
  - call: { peek: { rule: tokens, key: alice } }
  - client: { id: 3, batch: { rules: [ tokens ], ruleIndexes: [ 0 ], keys: [ alice ], costs: [ 1 ], operations: [ OPERATION_PEEK ], joined: [ false ], bounds: [ Infinity ] }, notAfter: 50275.275 }
  - node: { id: 3, verdicts: { flags: [ 1 ], remaining: [ 960 ], resetMs: [ 3599950 ], at: [ 1800000000050 ] }, time: 50050 }
  - told: { allowed: true, rule: tokens, key: alice, reason: allowed, remaining: 960, retryAfterMs: 0, resetMs: 3599950, cost: 1, limit: 1000, used: 40 }
