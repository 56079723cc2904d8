# yaml-language-server: $schema=../weir.schema.json
limits:
  login: { limit: 5, per: 1m } # never more than 5 in any minute
  api:
    limit: 100
    per: 1s
    burst: 200 # a burst makes it a token bucket, whose busy keys are leased
    overrides:
      acme: { limit: 1000, burst: 2000 }
  site: { limit: 10000, per: 1s, burst: 1000 }
breakers:
  payments:
    failureRate: 50% # of the whole fleet's calls
    window: 10s
    minCalls: 20
    openFor: 30s
    probes: 3 # for the whole fleet
