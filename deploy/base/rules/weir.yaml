# yaml-language-server: $schema=../../../weir.schema.json
limits:
  login: { limit: 5, per: 1m }
  api: { limit: 100, per: 1s, burst: 200 }
