version: v2
inputs:
  - directory: ../../protos
    paths: [../../protos/qport/v1/learner.proto]
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative
