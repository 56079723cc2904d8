version: v2
lint:
  use: [STANDARD]
  # Their names are Envoy's.
  ignore: [envoy, ratelimit]
