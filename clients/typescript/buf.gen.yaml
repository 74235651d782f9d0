version: v2
clean: true
inputs:
  - directory: ../../protos
    paths: [../../protos/qport/v1/learner.proto]
plugins:
  - local: protoc-gen-ts_proto
    out: src/gen
    opt:
      - outputServices=grpc-js
      - outputJsonMethods=false
      - forceLong=bigint
      - enumsAsLiterals=true
      - removeEnumPrefix=true
      - unrecognizedEnum=false
      - useExactTypes=false
      - importSuffix=.js
