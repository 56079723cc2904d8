about: A node hangs. Only the first call waits for it.
rules: { limits: { login: { limit: 5, per: 1m } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":5,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - hold: client
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 1, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 50225.225, client: client1 }
  - wait: 225
  - open: a
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 4, retryAfterMs: 0, resetMs: 60000, degraded: true, cost: 1, limit: 5, used: 1 }
  - wait: 25
  - node: { fleet: { size: 1, processes: 2 }, time: 50250 }
  - wait: 50
  - client: { id: 2, report: { client: client1, sequence: 1, writeBack: { id: client2, admitted: [ { rule: login, key: alice, tokens: [ 1 ], ageMs: [ 75 ] } ] } } }
  - wait: 300
  - client: { id: 3, report: { client: client1, sequence: 2, writeBack: { id: client2, admitted: [ { rule: login, key: alice, tokens: [ 1 ], ageMs: [ 375 ] } ] } } }
  - wait: 300
  - client: { id: 4, report: { client: client1, sequence: 3, writeBack: { id: client2, admitted: [ { rule: login, key: alice, tokens: [ 1 ], ageMs: [ 675 ] } ] } } }
  - wait: 300
  - client: { id: 5, report: { client: client1, sequence: 4, writeBack: { id: client2, admitted: [ { rule: login, key: alice, tokens: [ 1 ], ageMs: [ 975 ] } ] } } }
  - wait: 300
  - client: { id: 6, report: { client: client1, sequence: 5, writeBack: { id: client2, admitted: [ { rule: login, key: alice, tokens: [ 1 ], ageMs: [ 1275 ] } ] } } }
  - wait: 300
  - client: { id: 7, report: { client: client1, sequence: 6, writeBack: { id: client2, admitted: [ { rule: login, key: alice, tokens: [ 1 ], ageMs: [ 1575 ] } ] } } }
  - wait: 300
  - client: { id: 8, report: { client: client1, sequence: 7, writeBack: { id: client2, admitted: [ { rule: login, key: alice, tokens: [ 1 ], ageMs: [ 1875 ] } ] } } }
  - wait: 125
  - client: close
    stream: 2
  - wait: 38
  - open: a
  - wait: 737
  - call: { acquire: { rule: login, key: bob } }
  - told: { allowed: true, rule: login, key: bob, reason: allowed, remaining: 4, retryAfterMs: 0, resetMs: 60000, degraded: true, cost: 1, limit: 5, used: 1 }
  - wait: 1263
  - client: close
    stream: 3
  - wait: 75
  - open: a
  - wait: 1662
  - release: client
  - node: { id: 1, fault: { code: late, message: the batch could not be answered before its deadline }, time: 56000 }
  - node: { rules: '{"limits":{"login":{"limit":5,"per":"1m"}}}', fleet: { size: 2, index: 1, processes: 3 }, complete: true, rulesRevision: 4, crowded: true, time: 56000, takesTickets: true }
    stream: 2
  - node: { id: 2, report: {}, time: 56000 }
  - node: { id: 3, report: {}, time: 56000 }
  - node: { id: 4, report: {}, time: 56000 }
  - node: { id: 5, report: {}, time: 56000 }
  - node: { id: 6, report: {}, time: 56000 }
  - node: { id: 7, report: {}, time: 56000 }
  - node: { id: 8, report: {}, time: 56000 }
  - node: { rules: '{"limits":{"login":{"limit":5,"per":"1m"}}}', fleet: { size: 2, index: 1, processes: 3 }, complete: true, rulesRevision: 4, crowded: true, time: 56000, takesTickets: true }
    stream: 3
  - node: { rules: '{"limits":{"login":{"limit":5,"per":"1m"}}}', fleet: { size: 2, index: 1, processes: 3 }, complete: true, rulesRevision: 4, crowded: true, time: 56000, takesTickets: true }
    stream: 4
  - client: close
  - wait: 100
  - client: { id: 1, report: { client: client1, sequence: 8, writeBack: { id: client2, admitted: [ { rule: login, key: alice, tokens: [ 1 ], ageMs: [ 5875 ] } ] } }, client: client1 }
    stream: 4
  - client: { id: 2, report: { client: client1, sequence: 9, usage: [ { rule: login, allowed: 1, degraded: 1, keys: [ { key: bob, allowed: 1 } ], ageMs: 2900, spanMs: 1000 }, { rule: login, allowed: 1, degraded: 1, keys: [ { key: alice, allowed: 1 } ], ageMs: 4900, spanMs: 1000 } ] } }
    stream: 4
  - node: { id: 1, report: {}, time: 56100 }
    stream: 4
  - node: { id: 2, report: {}, time: 56100 }
    stream: 4
  - client: { id: 3, report: { client: client1, sequence: 10, writeBack: { id: client3, admitted: [ { rule: login, key: bob, tokens: [ 1 ], ageMs: [ 3100 ] } ] } } }
    stream: 4
  - node: { id: 3, report: {}, time: 56100 }
    stream: 4
  - wait: 150
  - node: { fleet: { size: 1, processes: 3 }, time: 56250 }
    stream: 4
  - wait: 1750
  - call: { peek: { rule: login, key: alice } }
    estimated: [ resetMs ]
  - client: { id: 4, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ], costs: [ 1 ], operations: [ OPERATION_PEEK ], joined: [ false ], bounds: [ Infinity ] }, notAfter: 59890.887 }
    stream: 4
  - node: { id: 4, verdicts: { flags: [ 1 ], remaining: [ 4 ], resetMs: [ 57925 ], at: [ 1800000008000 ] }, time: 58000 }
    stream: 4
  - told: { allowed: true, rule: login, key: alice, reason: allowed, remaining: 4, retryAfterMs: 0, resetMs: 57925, cost: 1, limit: 5, used: 1 }
