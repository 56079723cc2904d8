domain: site
descriptors:
  - key: remote_address
    rate_limit: { unit: minute, requests_per_unit: 600 }
  - key: header_match
    value: login
    descriptors:
      - key: remote_address
        rate_limit:
          requests_per_unit: 5
          weir: { per: 10m, algorithm: sliding-window }
