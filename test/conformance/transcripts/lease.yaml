about: A busy key gets a lease, spends it with no call to the node, and hands the rest back when it goes quiet.
rules: { limits: { api: { limit: 1000, per: 1s, burst: 1000 } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"api":{"limit":1000,"per":"1s","burst":1000}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }

  - note: The fifth call asks for a lease.
  - call: { acquire: { rule: api, key: alice } }
    times: 5
    estimated: [ used, remaining, resetMs ]
  - client: { id: 1, batch: { rules: [ api ], ruleIndexes: [ 0, 0, 0, 0, 0 ], keys: [ alice, alice, alice, alice, alice ] }, notAfter: 50225.225, client: client1 }
  - client: { id: 2, report: { client: client1, sequence: 1, renewals: [ { rule: api, key: alice, demand: 49.999974999215276, cost: 1 } ] } }
  - node: { id: 1, verdicts: { flags: [ 1, 1, 1, 1, 1 ], remaining: [ 999, 998, 997, 996, 995 ], resetMs: [ 1, 2, 3, 4, 5 ], at: [ 1800000000000 ] }, time: 50000 }
  - node: { id: 2, report: { grants: [ { tokens: 20, ttlMs: 1000, renewInMs: 100, share: 1000, remaining: 975, resetMs: 25, chargedAt: 1800000000000 } ] }, time: 50000 }
  - told: { allowed: true, rule: api, key: alice, reason: allowed, remaining: 999, retryAfterMs: 0, resetMs: 1, cost: 1, chargedAt: 1800000000000, limit: 1000, used: 1 }
  - told: { allowed: true, rule: api, key: alice, reason: allowed, remaining: 998, retryAfterMs: 0, resetMs: 2, cost: 1, chargedAt: 1800000000000, limit: 1000, used: 2 }
  - told: { allowed: true, rule: api, key: alice, reason: allowed, remaining: 997, retryAfterMs: 0, resetMs: 3, cost: 1, chargedAt: 1800000000000, limit: 1000, used: 3 }
  - told: { allowed: true, rule: api, key: alice, reason: allowed, remaining: 996, retryAfterMs: 0, resetMs: 4, cost: 1, chargedAt: 1800000000000, limit: 1000, used: 4 }
  - told: { allowed: true, rule: api, key: alice, reason: allowed, remaining: 995, retryAfterMs: 0, resetMs: 5, cost: 1, chargedAt: 1800000000000, limit: 1000, used: 5 }
  - wait: 20

  - note: These are paid from the lease.
  - call: { acquire: { rule: api, key: alice } }
    times: 2
    estimated: [ used, remaining, resetMs, chargedAt ]
  - told: { allowed: true, rule: api, key: alice, reason: allowed, remaining: 994, retryAfterMs: 0, resetMs: 25, cost: 1, chargedAt: 1800000000000, limit: 1000, used: 6 }
  - told: { allowed: true, rule: api, key: alice, reason: allowed, remaining: 993, retryAfterMs: 0, resetMs: 25, cost: 1, chargedAt: 1800000000000, limit: 1000, used: 7 }

  - note: "Each renewal reports less demand, and the last releases the lease."
  - wait: 80
  - client: { id: 3, report: { client: client1, sequence: 2, renewals: [ { rule: api, key: alice, demand: 31.036374037868555, cost: 1, held: 18, consumed: 2 } ], usage: [ { rule: api, allowed: 7, leased: 2, allowedKeys: [ alice, alice, alice, alice, alice, alice, alice ], keys: [ { key: alice, allowed: 7 } ] } ] } }
  - node: { id: 3, report: { grants: [ { ttlMs: 1000, renewInMs: 100, share: 1000, remaining: 1000, chargedAt: 1800000000000 } ] }, time: 50100 }
  - wait: 100
  - client: { id: 4, report: { client: client1, sequence: 3, renewals: [ { rule: api, key: alice, demand: 11.417643937038946, cost: 1, held: 8, returned: 10 } ] } }
  - node: { id: 4, report: { grants: [ { ttlMs: 1000, renewInMs: 100, share: 1000, remaining: 1000, chargedAt: 1800000000000 } ] }, time: 50200 }
  - wait: 50
  - node: { fleet: { size: 1, processes: 2 }, time: 50250 }
  - wait: 50
  - client: { id: 5, report: { client: client1, sequence: 4, renewals: [ { rule: api, key: alice, demand: 4.200316471052394, cost: 1, held: 8 } ] } }
  - node: { id: 5, report: { grants: [ { ttlMs: 1000, renewInMs: 100, share: 1000, remaining: 1000, chargedAt: 1800000000000 } ] }, time: 50300 }
  - wait: 100
  - client: { id: 6, report: { client: client1, sequence: 5, renewals: [ { rule: api, key: alice, demand: 1.5452100761139596, cost: 1, held: 3, returned: 5 } ] } }
  - node: { id: 6, report: { grants: [ { tokens: 3, ttlMs: 1000, renewInMs: 200, share: 1000, remaining: 997, resetMs: 3, chargedAt: 1800000000400, calm: true } ] }, time: 50400 }
  - wait: 200
  - client: { id: 7, report: { client: client1, sequence: 6, renewals: [ { rule: api, key: alice, demand: 0.2091214433109506, cost: 1, held: 3, returned: 3 } ] } }
  - node: { id: 7, report: { grants: [ { ttlMs: 1000, renewInMs: 400, share: 1000, remaining: 1000, chargedAt: 1800000000400, calm: true } ] }, time: 50600 }
  - wait: 400
  - client: { id: 8, report: { client: client1, sequence: 7, renewals: [ { rule: api, key: alice, demand: 0.0038301928395742665, cost: 1, returned: 3 } ] } }
  - node: { id: 8, report: { grants: [ { tokens: 2, ttlMs: 1000, renewInMs: 400, share: 1000, remaining: 998, resetMs: 2, chargedAt: 1800000001000, calm: true } ] }, time: 51000 }
  - wait: 400
  - client: { id: 9, report: { client: client1, sequence: 8, renewals: [ { rule: api, key: alice, demand: 0.00007015242892385763, cost: 1, held: 2 } ] } }
  - node: { id: 9, report: { grants: [ { ttlMs: 1000, renewInMs: 400, share: 1000, remaining: 1000, chargedAt: 1800000001000, calm: true } ] }, time: 51400 }
  - wait: 400
  - client: { id: 10, report: { client: client1, sequence: 9, renewals: [ { rule: api, key: alice, demand: 0.0000012848865553369673, cost: 1, returned: 2 } ] } }
  - node: { id: 10, report: { grants: [ { tokens: 2, ttlMs: 1000, renewInMs: 400, share: 1000, remaining: 998, resetMs: 2, chargedAt: 1800000001800, calm: true } ] }, time: 51800 }
  - wait: 400
  - client: { id: 11, report: { client: client1, sequence: 10, renewals: [ { rule: api, key: alice, demand: 2.353351816054146e-8, cost: 1, returned: 2, release: true } ] } }
  - node: { id: 11, report: { grants: [ { renewInMs: 500 } ] }, time: 52200 }
  - wait: 820
