version: v2
clean: true
inputs:
  - directory: ../../protos
    paths: [../../protos/qport/v1/learner.proto, ../../protos/qport/v1/web.proto]
plugins:
  # What the client itself sends and receives. It imports no gRPC, so that browsers can load it.
  - local: protoc-gen-ts_proto
    out: src/gen/messages
    opt:
      - outputServices=false
      - outputPartialMethods=false
      - useOptionals=all
      - outputJsonMethods=false,forceLong=bigint,enumsAsLiterals=true,unrecognizedEnum=false,importSuffix=.js
  # "qport/v1", for games that make other calls.
  - local: protoc-gen-ts_proto
    out: src/gen/grpc
    opt:
      - outputServices=grpc-js
      - removeEnumPrefix=true
      - useExactTypes=false
      - outputJsonMethods=false,forceLong=bigint,enumsAsLiterals=true,unrecognizedEnum=false,importSuffix=.js
