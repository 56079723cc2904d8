version: v2
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: weir.example/client/gen
inputs:
  - directory: ../../proto
    paths: [../../proto/weir/v1/limiter.proto]
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative
