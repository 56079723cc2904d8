about: In an outage, a sender has the keys that its own requests had, and no other's.
rules: { limits: { visits: { limit: 1, per: 1m }, items: { limit: 2, per: 1m } }, policies: { public: { user: { header: X-User }, limits: [ { rule: visits, by: user, match: { route: /login } }, { rule: items, by: endpoint, match: { route: /items/:id } }, { rule: items, by: endpoint, match: { route: /items/* } } ] }, staff: { match: { route: /staff }, user: { header: X-Staff }, limits: [ { rule: visits, by: user } ] } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"visits":{"limit":1,"per":"1m"},"items":{"limit":2,"per":"1m"}},"policies":{"public":{"user":{"header":"x-user"},"limits":[{"rule":"visits","by":["user"],"match":{"route":["/login"]}},{"rule":"items","by":["endpoint"],"match":{"route":["/items/:id"]}},{"rule":"items","by":["endpoint"],"match":{"route":["/items/*"]}}]},"staff":{"match":{"route":["/staff"]},"user":{"header":"x-staff"},"limits":[{"rule":"visits","by":["user"]}]}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { gate: { method: GET, path: /login, address: 192.0.2.1, headers: { x-user: mallory, x-staff: alice } } }
  - client: { id: 1, batch: { rules: [ visits ], ruleIndexes: [ 0 ], keys: [ mallory ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { status: 200, headers: { ratelimit: '"visits";r=0;t=60', ratelimit-policy: '"visits";q=1;w=60' } }
  - call: { gate: { method: GET, path: /items/1, address: 192.0.2.1 } }
  - client: { id: 2, batch: { rules: [ items ], ruleIndexes: [ 0, 0 ], keys: [ GET /items/:id, GET /items/1 ], costs: [ 1, 1 ], operations: [ OPERATION_UNSPECIFIED, OPERATION_UNSPECIFIED ], joined: [ true, false ], bounds: [ Infinity, Infinity ] }, notAfter: 50225.225 }
  - node: { id: 2, verdicts: { flags: [ 1, 1 ], remaining: [ 1, 1 ], resetMs: [ 60000, 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { status: 200, headers: { ratelimit: '"items";r=1;t=60', ratelimit-policy: '"items";q=2;w=60' } }
  - call: { gate: { method: GET, path: /items/2, address: 192.0.2.1 } }
  - client: { id: 3, batch: { rules: [ items ], ruleIndexes: [ 0, 0 ], keys: [ GET /items/:id, GET /items/2 ], costs: [ 1, 1 ], operations: [ OPERATION_UNSPECIFIED, OPERATION_UNSPECIFIED ], joined: [ true, false ], bounds: [ Infinity, Infinity ] }, notAfter: 50225.225 }
  - node: { id: 3, verdicts: { flags: [ 1, 1 ], remaining: [ 0, 1 ], resetMs: [ 60000, 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { status: 200, headers: { ratelimit: '"items";r=0;t=60', ratelimit-policy: '"items";q=2;w=60' } }
  - down: a
  - open: a
  - call: { gate: { method: GET, path: /staff, address: 192.0.2.2, headers: { x-staff: alice } } }
    estimated: [ headers ]
  - told: { status: 200, headers: { ratelimit: '"visits";r=0;t=60', ratelimit-policy: '"visits";q=1;w=60' } }
  - call: { gate: { method: GET, path: /login, address: 192.0.2.1, headers: { x-user: mallory } } }
    estimated: [ headers ]
  - told: { status: 429, message: Too Many Requests, headers: { ratelimit: '"visits";r=0;t=60', ratelimit-policy: '"visits";q=1;w=60', retry-after: "60" } }
  - call: { gate: { method: GET, path: /items/2, address: 192.0.2.1 } }
    estimated: [ headers ]
  - told: { status: 429, message: Too Many Requests, headers: { ratelimit: '"items";r=0;t=60', ratelimit-policy: '"items";q=2;w=60', retry-after: "60" } }
