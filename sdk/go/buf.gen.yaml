version: v2
managed:
  enabled: true
  override:
    - file_option: go_package
      value: weir.example/weir/weirpb
inputs:
  - directory: ../../proto
    paths: [../../proto/weir/v1/limiter.proto, ../../proto/weir/v1/summary.proto]
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=weir.example/weir
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: module=weir.example/weir
