about: Policies hold through an outage, by route and by sender.
rules: { limits: { visits: { limit: 1, per: 1m }, payout: { limit: 5, per: 1m, onFailure: deny } }, policies: { public: { trustedProxies: none, user: { header: X-User }, allow: [ 192.0.2.7 ], deny: [ 192.0.2.9 ], limits: [ { rule: visits, by: ip, match: { route: /search/* }, message: Slow down. }, { rule: payout, by: user, match: { method: POST, route: /payout } } ] } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"visits":{"limit":1,"per":"1m"},"payout":{"limit":5,"per":"1m","onFailure":"deny"}},"policies":{"public":{"trustedProxies":["none"],"user":{"header":"x-user"},"allow":["192.0.2.7"],"deny":["192.0.2.9"],"limits":[{"rule":"visits","by":["ip"],"match":{"route":["/search/*"]},"message":"Slow down."},{"rule":"payout","by":["user"],"match":{"method":["POST"],"route":["/payout"]}}]}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { gate: { method: GET, path: /search/one, address: 192.0.2.1 } }
  - client: { id: 1, batch: { rules: [ visits ], ruleIndexes: [ 0 ], keys: [ 192.0.2.1 ] }, notAfter: 50225.225, client: client1 }
  - node: { id: 1, verdicts: { flags: [ 1 ], remaining: [ 0 ], resetMs: [ 60000 ], at: [ 1800000000000 ] }, time: 50000 }
  - told: { status: 200, headers: { ratelimit: '"visits";r=0;t=60', ratelimit-policy: '"visits";q=1;w=60' } }
  - call: { gate: { method: GET, path: /search/one, address: 192.0.2.7 } }
  - told: { status: 200, headers: {} }
  - call: { gate: { method: GET, path: /, address: 192.0.2.9 } }
  - told: { status: 403, message: Forbidden, headers: {} }
  - down: a
  - open: a
  - wait: 38
  - open: a
  - wait: 75
  - open: a
  - wait: 150
  - open: a
  - wait: 300
  - open: a
  - wait: 437

  - note: "A sender that was spent, and a new one."
  - call: { gate: { method: GET, path: /Search/two, address: 192.0.2.1 } }
    estimated: [ headers ]
  - told: { status: 429, message: Slow down., headers: { ratelimit: '"visits";r=0;t=59', ratelimit-policy: '"visits";q=1;w=60', retry-after: "59" } }
  - call: { gate: { method: GET, path: /search/one, address: 192.0.2.2 } }
    estimated: [ headers ]
  - told: { status: 200, headers: { ratelimit: '"visits";r=0;t=60', ratelimit-policy: '"visits";q=1;w=60' } }
  - call: { gate: { method: GET, path: /a/../search/one, address: 192.0.2.2 } }
    estimated: [ headers ]
  - told: { status: 429, message: Slow down., headers: { ratelimit: '"visits";r=0;t=60', ratelimit-policy: '"visits";q=1;w=60', retry-after: "60" } }
  - call: { gate: { method: GET, path: /about, address: 192.0.2.2 } }
  - told: { status: 200, headers: {} }

  - note: The lists.
  - call: { gate: { method: GET, path: /search/one, address: 192.0.2.7 } }
    times: 2
  - told: { status: 200, headers: {} }
  - told: { status: 200, headers: {} }
  - call: { gate: { method: GET, path: /about, address: 192.0.2.9 } }
  - told: { status: 403, message: Forbidden, headers: {} }

  - note: A rule that must hold at any price.
  - call: { gate: { method: POST, path: /payout, address: 192.0.2.3, headers: { x-user: alice } } }
  - told: { status: 503, message: Service Unavailable, headers: { retry-after: "1" } }
  - call: { gate: { method: GET, path: /payout, address: 192.0.2.3, headers: { x-user: alice } } }
  - told: { status: 200, headers: {} }
