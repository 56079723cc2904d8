about: A rule that the rules in force lack is an error, and nothing is charged.
rules: { limits: { login: { limit: 2, per: 1m } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":2,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { acquire: { rule: absent, key: alice } }
  - told: { error: unknown-rule }

  - note: "Here the rule is removed while the check is on its way, and the verdict says so."
  - hold: client
  - call: { acquire: { rule: login, key: alice } }
  - client: { id: 1, batch: { rules: [ login ], ruleIndexes: [ 0 ], keys: [ alice ] }, notAfter: 50225.225, client: client1 }
  - rules: { limits: { other: { limit: 1, per: 1m } } }
  - node: { rules: '{"limits":{"other":{"limit":1,"per":"1m"}}}', rulesRevision: 9, time: 50000 }
  - release: client
  - node: { id: 1, verdicts: { flags: [ 4 ], remaining: [ 0 ], resetMs: [ 0 ], at: [ 0 ] }, time: 50000 }
  - told: { error: unknown-rule }
