about: A node speaks first, with the rules and the client's place in the fleet. Only then is the client connected.
rules: { limits: { login: { limit: 2, per: 1m } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"limits":{"login":{"limit":2,"per":"1m"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - wait: 250
  - node: { fleet: { size: 1, processes: 2 }, time: 50250 }
  - wait: 750
  - call: { close: {} }
  - client: close
  - told: { closed: true }
