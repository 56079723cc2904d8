breakers:
  payments:
    consecutiveFailures: 5
    openFor: 1s
    probes: 1 # for all the order services together
    timeout: 500ms
    retry: { attempts: 2, backoff: 20ms }
    bulkhead: { concurrency: 10 }
