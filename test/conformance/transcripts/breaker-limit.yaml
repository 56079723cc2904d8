about: A protected call is charged to its breaker's limit.
rules: { limits: { charges: { limit: 1, per: 1m } }, breakers: { payments: { limit: charges } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"charges":{"limit":1,"per":"1m"}},"breakers":{"payments":{"limit":"charges"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { protect: { name: payments, key: eu } }
  - client: { id: 1, batch: { rules: [ charges ], ruleIndexes: [ 0 ], keys: [ eu ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { outcome: succeeded }
  - client: { id: 2, report: { client: client1, sequence: 1, outcomes: [ { breaker: { name: payments, key: eu }, successes: 1, streak: 0 } ] } }
  - node: { id: 2, report: {}, time: 50000 }
  - call: { protect: { name: payments, key: eu } }
  - client: { id: 3, batch: { rules: [ charges ], ruleIndexes: [ 0 ], keys: [ eu ] }, notAfter: 50225.225 }
  - node: { id: 3, verdicts: { flags: [ 0 ], remaining: [ 0 ], waitMs: [ 60000 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { outcome: over-limit }
  - call: { protect: { name: payments, key: us } }
  - client: { id: 4, batch: { rules: [ charges ], ruleIndexes: [ 0 ], keys: [ us ] }, notAfter: 50225.225 }
  - node: { id: 4, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { outcome: succeeded }
  - client: { id: 5, report: { client: client1, sequence: 2, outcomes: [ { breaker: { name: payments, key: us }, successes: 1, streak: 0 } ] } }
  - node: { id: 5, report: {}, time: 50000 }
  - call: { protect: { name: absent } }
  - told: { error: unknown-rule }
