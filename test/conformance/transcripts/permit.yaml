about: A permit is taken as any check is, and is renewed and released by settlements.
rules: { limits: { exports: { concurrency: 1, expiresAfter: 3s } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"exports":{"concurrency":1,"expiresAfter":"3s"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { permit: { rule: exports, key: acme } }
    as: held
  - client: { id: 1, batch: { rules: [ exports ], ruleIndexes: [ 0 ], keys: [ acme ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 3000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: exports, key: acme, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 3000, cost: 1, chargedAt: 1800000000000, limit: 1, used: 1 }

  - note: "It is renewed after each third of its time, so it outlasts that time."
  - wait: 100
  - client: { id: 2, report: { client: client1, sequence: 1, usage: [ { rule: exports, allowed: 1, allowedKeys: [ acme ], keys: [ { key: acme, allowed: 1 } ] } ] } }
  - node: { id: 2, report: {}, time: 50100 }
  - wait: 150
  - node: { fleet: { size: 1, processes: 2 }, time: 50250 }
  - wait: 750
  - client: { id: 3, report: { client: client1, sequence: 2, settlements: [ { rule: exports, key: acme, charged: 1, chargedAt: 1800000000000, cost: 1, renew: true } ] } }
  - node: { id: 3, report: { chargedAt: [ 1800000001000 ], unsettled: [ "" ] }, time: 51000 }
  - wait: 1000
  - client: { id: 4, report: { client: client1, sequence: 3, settlements: [ { rule: exports, key: acme, charged: 1, chargedAt: 1800000001000, cost: 1, renew: true } ] } }
  - node: { id: 4, report: { chargedAt: [ 1800000002000 ], unsettled: [ "" ] }, time: 52000 }
  - wait: 1000
  - client: { id: 5, report: { client: client1, sequence: 4, settlements: [ { rule: exports, key: acme, charged: 1, chargedAt: 1800000002000, cost: 1, renew: true } ] } }
  - node: { id: 5, report: { chargedAt: [ 1800000003000 ], unsettled: [ "" ] }, time: 53000 }
  - wait: 500
  - call: { permit: { rule: exports, key: acme } }
  - client: { id: 6, batch: { rules: [ exports ], ruleIndexes: [ 0 ], keys: [ acme ] }, notAfter: 53728.725 }
  - node: { id: 6, verdicts: { flags: [ 0 ], remaining: [ 0 ], waitMs: [ 2500 ], resetMs: [ 2500 ], at: [ 1800000003500 ] }, time: 53500 }
  - told: { allowed: false, rule: exports, key: acme, reason: over-limit, remaining: 0, retryAfterMs: 25, resetMs: 2500, cost: 1, limit: 1, used: 1 }
  - call: { release: { decision: held } }
  - client: { id: 7, report: { client: client1, sequence: 5, settlements: [ { rule: exports, key: acme, charged: 1, chargedAt: 1800000003000 } ] } }
  - node: { id: 7, report: { chargedAt: [ 0 ], unsettled: [ "" ] }, time: 53500 }
  - told: { released: true }
  - call: { permit: { rule: exports, key: acme } }
  - client: { id: 8, batch: { rules: [ exports ], ruleIndexes: [ 0 ], keys: [ acme ] }, notAfter: 53725.225 }
  - node: { id: 8, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 3000 ], at: [ 1800000003500 ] }, time: 53500 }
  - told: { allowed: true, rule: exports, key: acme, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 3000, cost: 1, chargedAt: 1800000003500, limit: 1, used: 1 }
