about: In an outage, a visitor behind trusted proxies gets no fresh key by forging X-Forwarded-For.
rules: { limits: { visits: { limit: 1, per: 1m } }, policies: { public: { trustedProxies: [ 10.0.0.0/8, 198.51.100.1 ], limits: [ { rule: visits, by: ip } ] } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"visits":{"limit":1,"per":"1m"}},"policies":{"public":{"trustedProxies":["10.0.0.0/8","198.51.100.1"],"limits":[{"rule":"visits","by":["ip"]}]}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { gate: { method: GET, path: /, address: 10.0.0.1, headers: { x-forwarded-for: 192.0.2.1 } } }
  - client: { id: 1, batch: { rules: [ visits ], ruleIndexes: [ 0 ], keys: [ 192.0.2.1 ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { status: 200, headers: { ratelimit: '"visits";r=0;t=60', ratelimit-policy: '"visits";q=1;w=60' } }
  - down: a
  - open: a
  - call: { gate: { method: GET, path: /, address: 10.0.0.2, headers: { x-forwarded-for: "203.0.113.5, 192.0.2.1:4711, 198.51.100.1" } } }
    estimated: [ headers ]
  - told: { status: 429, message: Too Many Requests, headers: { ratelimit: '"visits";r=0;t=60', ratelimit-policy: '"visits";q=1;w=60', retry-after: "60" } }
  - call: { gate: { method: GET, path: /, address: 192.0.2.1, headers: { x-forwarded-for: 203.0.113.6 } } }
    estimated: [ headers ]
  - told: { status: 429, message: Too Many Requests, headers: { ratelimit: '"visits";r=0;t=60', ratelimit-policy: '"visits";q=1;w=60', retry-after: "60" } }
  - call: { gate: { method: GET, path: /, address: 10.0.0.1, headers: { x-forwarded-for: 192.0.2.2 } } }
    estimated: [ headers ]
  - told: { status: 200, headers: { ratelimit: '"visits";r=0;t=60', ratelimit-policy: '"visits";q=1;w=60' } }
