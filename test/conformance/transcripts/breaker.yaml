about: Failures open a breaker for the fleet. After the open time, a probe with the node's permit closes it.
rules: { breakers: { payments: { consecutiveFailures: 2, openFor: 1s } } }
steps:
  - call: { connect: { addresses: [ a ] } }
  - open: a
  - node: { rules: '{"breakers":{"payments":{"consecutiveFailures":2,"openFor":"1s"}}}', fleet: { size: 1, processes: 2 }, complete: true, rulesRevision: 4, crowded: true, time: 50000, takesTickets: true }
  - told: { connected: true }
  - call: { protect: { name: payments, fails: true } }
  - told: { outcome: failed }
  - client: { id: 1, report: { client: client1, sequence: 1, outcomes: [ { breaker: { name: payments }, failures: 1, streak: 1 } ] }, client: client1 }
  - node: { id: 1, report: {}, time: 50000 }
  - call: { protect: { name: payments, fails: true } }
  - told: { transition: { breaker: payments, key: "", from: closed, to: open, scope: local, cause: consecutive-failures } }
  - told: { outcome: failed }
  - client: { id: 2, report: { client: client1, sequence: 2, outcomes: [ { breaker: { name: payments }, failures: 1, streak: 1, open: true } ] } }
  - node: { id: 2, report: {}, time: 50000 }
  - node: { breakers: [ { breaker: { name: payments }, state: open, since: 1800000000000, trips: 1, cause: consecutive-failures } ], time: 50000 }
  - wait: 200

  - note: "While it is open, calls are refused in the client."
  - call: { protect: { name: payments } }
  - told: { outcome: breaker-open }
  - client: { id: 3, report: { client: client1, sequence: 3, outcomes: [ { breaker: { name: payments }, refused: 1, streak: 0 } ] } }
  - node: { id: 3, report: {}, time: 50200 }
  - wait: 50
  - node: { fleet: { size: 1, processes: 2 }, time: 50250 }
  - wait: 750
  - node: { breakers: [ { breaker: { name: payments }, state: half-open, since: 1800000001000, trips: 1 } ], time: 51000 }
  - told: { transition: { breaker: payments, key: "", from: open, to: half-open, scope: fleet } }
  - wait: 200

  - note: "The open time is over, so this call asks to be the probe."
  - call: { protect: { name: payments } }
  - client: { id: 4, report: { client: client1, sequence: 4, probes: [ { name: payments } ] } }
  - node: { id: 4, report: { probes: [ { permit: 1800000001000:1800000001200:a2, state: { breaker: { name: payments }, state: half-open, since: 1800000001000, ageMs: 200, trips: 1 } } ] }, time: 51200 }
  - client: { id: 5, report: { client: client1, sequence: 5, outcomes: [ { breaker: { name: payments }, successes: 1, probe: 1800000001000:1800000001200:a2 } ] } }
  - told: { outcome: succeeded }
  - node: { id: 5, report: {}, time: 51200 }
  - node: { breakers: [ { breaker: { name: payments }, state: closed, since: 1800000001200, trips: 1 } ], time: 51200 }
  - told: { transition: { breaker: payments, key: "", from: half-open, to: closed, scope: fleet } }
  - wait: 200
