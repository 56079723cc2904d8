about: A call waits for its tokens, for longer than the deadline. One that gives up, or cannot get them in time, is not
  charged.
rules: { limits: { jobs: { limit: 1, per: 1s, burst: 1, mode: exact } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"jobs":{"limit":1,"per":"1s","burst":1,"mode":"exact"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { acquire: { rule: jobs, key: acme } }
  - client: { id: 1, batch: { rules: [ jobs ], ruleIndexes: [ 0 ], keys: [ acme ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 1000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: true, rule: jobs, key: acme, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 1000, cost: 1, chargedAt: 1800000000000, limit: 1, used: 1 }
  - call: { acquire: { rule: jobs, key: acme, maxWaitMs: 100 } }
  - client: { id: 2, batch: { rules: [ jobs ], ruleIndexes: [ 0 ], keys: [ acme ] }, notAfter: 50225.225 }
  - node: { id: 2, verdicts: { flags: [ 0 ], remaining: [ 0 ], waitMs: [ 1000 ], resetMs: [ 1000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { allowed: false, rule: jobs, key: acme, reason: over-limit, remaining: 0, retryAfterMs: 1000, resetMs: 1000, cost: 1, limit: 1, used: 1 }
  - call: { acquire: { rule: jobs, key: acme, maxWaitMs: 5000 } }
    as: impatient
  - client: { id: 3, tickets: { batch: { rules: [ jobs ], ruleIndexes: [ 0 ], keys: [ acme ] }, ids: [ 1 ], indexes: [ 0 ], waitMs: [ 5000 ], withinBurst: [ false ] } }
  - node: { id: 3, time: 50000 }
  - wait: 100
  - client: { id: 4, report: { client: client1, sequence: 1, usage: [ { rule: jobs, allowed: 1, refused: 1, allowedKeys: [ acme ], refusedKeys: [ acme ], keys: [ { key: acme, allowed: 1, refused: 1 } ] } ] } }
  - node: { id: 4, report: {}, time: 50100 }
  - wait: 150
  - node: { fleet: { size: 1, processes: 2 }, time: 50250 }
  - wait: 150
  - call: { cancel: { call: impatient } }
  - told: { error: cancelled }
  - client: { id: 5, tickets: { batch: {}, cancelled: [ 1 ] } }
  - node: { id: 5, time: 50400 }
  - call: { acquire: { rule: jobs, key: acme, maxWaitMs: 5000 } }
  - client: { id: 6, tickets: { batch: { rules: [ jobs ], ruleIndexes: [ 0 ], keys: [ acme ] }, ids: [ 2 ], indexes: [ 0 ], waitMs: [ 5000 ], withinBurst: [ false ] } }
  - node: { id: 6, time: 50400 }
  - wait: 350
  - client: { id: 7, tickets: { batch: {} } }
  - node: { id: 7, time: 50750 }
  - wait: 250
  - client: { id: 8, tickets: { batch: {} } }
  - node: { time: 51000, turns: { ids: [ 2 ], sizes: [ 1 ], verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 1000 ], at: [ 1800000001000 ] } } }
  - node: { id: 8, time: 51000 }
  - told: { allowed: true, rule: jobs, key: acme, reason: allowed, remaining: 0, retryAfterMs: 0, resetMs: 1000, cost: 1, chargedAt: 1800000001000, limit: 1, used: 1 }
  - wait: 100
  - client: { id: 9, report: { client: client1, sequence: 2, usage: [ { rule: jobs, allowed: 1, allowedKeys: [ acme ], keys: [ { key: acme, allowed: 1 } ] } ] } }
  - node: { id: 9, report: {}, time: 51100 }
  - wait: 1300
  - call: { peek: { rule: jobs, key: acme } }
  - client: { id: 10, batch: { rules: [ jobs ], ruleIndexes: [ 0 ], keys: [ acme ], costs: [ 1 ], operations: [ OPERATION_PEEK ], joined: [ false ], bounds: [ Infinity ] }, notAfter: 52627.625 }
  - node: { id: 10, verdicts: { flags: [ 1 ], remaining: [ 1 ], resetMs: [ 0 ], at: [ 1800000002400 ] }, time: 52400 }
  - told: { allowed: true, rule: jobs, key: acme, reason: allowed, remaining: 1, retryAfterMs: 0, cost: 1, limit: 1, used: 0 }
