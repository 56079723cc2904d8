about: A client reports the refusals of a policy. The node bans the key, and the client then refuses it alone.
rules: { limits: { visits: { limit: 1, per: 1s } }, policies: { public: { trustedProxies: none, limits: [ { rule: visits, by: ip, ban: { after: 2, within: 1m, for: 5s } } ] } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"visits":{"limit":1,"per":"1s"}},"policies":{"public":{"trustedProxies":["none"],"limits":[{"rule":"visits","by":["ip"],"ban":{"after":2,"within":"1m","for":"5s"}}]}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { gate: { method: GET, path: /, address: 192.0.2.1 } }
  - client: { id: 1, batch: { rules: [ visits ], ruleIndexes: [ 0 ], keys: [ 192.0.2.1 ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 1000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { status: 200, headers: { ratelimit: '"visits";r=0;t=1', ratelimit-policy: '"visits";q=1;w=1' } }
  - call: { gate: { method: GET, path: /, address: 192.0.2.1 } }
  - client: { id: 2, batch: { rules: [ visits ], ruleIndexes: [ 0 ], keys: [ 192.0.2.1 ] }, notAfter: 50225.225 }
  - node: { id: 2, verdicts: { flags: [ 0 ], remaining: [ 0 ], waitMs: [ 1000 ], resetMs: [ 1000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { status: 429, message: Too Many Requests, headers: { ratelimit: '"visits";r=0;t=1', ratelimit-policy: '"visits";q=1;w=1', retry-after: "1" } }
  - call: { gate: { method: GET, path: /, address: 192.0.2.1 } }
  - told: { status: 429, message: Too Many Requests, headers: { ratelimit: '"visits";r=0;t=1', ratelimit-policy: '"visits";q=1;w=1', retry-after: "1" } }
  - wait: 100
  - client: { id: 3, report: { client: client1, sequence: 1, usage: [ { rule: visits, allowed: 1, refused: 2, allowedKeys: [ 192.0.2.1 ], refusedKeys: [ 192.0.2.1, 192.0.2.1 ], keys: [ { key: 192.0.2.1, allowed: 1, refused: 2 } ] } ] } }
  - client: { id: 4, report: { client: client1, sequence: 2, strikes: [ { rule: visits, key: 192.0.2.1, count: 2 } ] } }
  - node: { id: 3, report: {}, time: 50100 }
  - node: { id: 4, report: {}, time: 50100 }
  - node: { bans: [ { rule: visits, key: 192.0.2.1, leftMs: 5000 } ], time: 50100 }
  - wait: 150
  - node: { fleet: { size: 1, processes: 2 }, time: 50250 }
  - wait: 1750

  - note: "The limit would admit this request, but the ban holds."
  - call: { gate: { method: GET, path: /, address: 192.0.2.1 } }
  - told: { status: 429, message: Too Many Requests, headers: { retry-after: "4" } }
  - wait: 100
  - client: { id: 5, report: { client: client1, sequence: 3, usage: [ { rule: visits, refused: 1, refusedKeys: [ 192.0.2.1 ], keys: [ { key: 192.0.2.1, refused: 1 } ] } ] } }
  - node: { id: 5, report: {}, time: 52100 }
  - wait: 3900

  - note: The ban is over.
  - call: { gate: { method: GET, path: /, address: 192.0.2.1 } }
  - client: { id: 6, batch: { rules: [ visits ], ruleIndexes: [ 0 ], keys: [ 192.0.2.1 ] }, notAfter: 56231.225 }
  - node: { id: 6, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 1000 ], at: [ 1800000006000 ] }, time: 56000 }
  - told: { status: 200, headers: { ratelimit: '"visits";r=0;t=1', ratelimit-policy: '"visits";q=1;w=1' } }
