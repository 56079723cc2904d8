version: v2
lint:
  use: [STANDARD]
  # Its names are Envoy's.
  ignore: [envoy]
