version: v2
inputs:
  - directory: proto
plugins:
  - local: node_modules/.bin/protoc-gen-ts_proto
    out: .
    strategy: all
    opt:
      - outputServices=grpc-js
      - importSuffix=.js
      - env=node
      - useOptionals=messages
      - esModuleInterop=true
      - outputJsonMethods=false
      - useExactTypes=false
      - annotateFilesWithVersion=false
      - unrecognizedEnum=false
      - enumsAsLiterals=true
      - removeEnumPrefix=true
