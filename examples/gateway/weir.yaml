limits:
  site: { limit: 10000, per: 1s, burst: 10000 }
  search: { limit: 5000, per: 1s, burst: 5000 }
  per-user: { limit: 100, per: 1m }
  per-ip: { limit: 200, per: 1m }
policies:
  public:
    trustedProxies: [10.0.0.0/8]
    user: { header: X-User-Id }
    limits:
      - rule: site
        status: 503
        message: The service is busy.
      - rule: search
        match: { route: /search }
        message: Search is busy.
      - rule: per-user
        by: user
        message: You have made too many requests.
      - rule: per-ip
        by: ip
        message: Too many requests from this address.
        ban: { after: 20, within: 1m, for: 10m }
