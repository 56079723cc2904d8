about: The node charges a batch in time, but its answer is late. The client refunds that, and writes back its own decision.
rules: { limits: { login: { limit: 2, per: 1m } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":2,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - hold: node
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 1, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 1 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - wait: 225
  - open: a
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 1, retryAfterMs: 0, resetMs: 60000, degraded: true, cost: 1, limit: 2, used: 1 }
  - node: { rules: '{"limits":{"login":{"limit":2,"per":"1m"}}}', fleet: { size: 2, index: 1, processes: 3 }, complete: true, rulesRevision: 4, crowded: true, time: 50225, takesTickets: true }
    stream: 2
  - wait: 25
  - node: { fleet: { size: 2, processes: 3 }, time: 50250 }
  - node: { fleet: { size: 2, index: 1, processes: 3 }, time: 50250 }
    stream: 2
  - wait: 50
  - client: { id: 2, report: { client: client1, sequence: 1, writeBack: { id: client2, admitted: [ { rule: login, key: alice, tokens: [ 1 ], ageMs: [ 75 ] } ] } } }
  - node: { id: 2, report: {}, time: 50300 }
  - release: node
  - client: { id: 3, report: { client: client1, sequence: 2, settlements: [ { rule: login, key: alice, charged: 1, chargedAt: 1800000000000 } ] } }
  - node: { id: 3, report: { chargedAt: [ 0 ], unsettled: [ "" ] }, time: 50300 }
  - client: close
  - wait: 100
  - client: { id: 1, report: { client: client1, sequence: 3, usage: [ { rule: login, allowed: 1, degraded: 1, keys: [ { key: alice, allowed: 1 } ], ageMs: 0, spanMs: 200 } ] }, client: client1 }
    stream: 2
  - node: { id: 1, report: {}, time: 50400 }
    stream: 2
  - wait: 100
  - node: { fleet: { size: 1, processes: 3 }, time: 50500 }
    stream: 2
  - wait: 1300

  - note: The call counts once.
  - call: { peek: { rule: login, key: alice } }
  - client: { id: 2, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ], costs: [ 1 ], operations: [ OPERATION_PEEK ], joined: [ false ], bounds: [ Infinity ] }, notAfter: 52026.8 }
    stream: 2
  - node: { id: 2, verdicts: { flags: [ 1 ], remaining: [ 1 ], resetMs: [ 58425 ], at: [ 1800000001800 ] }, time: 51800 }
    stream: 2
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 1, retryAfterMs: 0, resetMs: 58425, cost: 1, limit: 2, used: 1 }
