version: v2
inputs:
  - directory: proto
plugins:
  - local: bin/tools/protoc-gen-go
    out: proto
    opt: paths=source_relative
  - local: bin/tools/protoc-gen-go-grpc
    out: proto
    opt: paths=source_relative
  # Standalone, so that whoever imports proto/ links no gateway.
  - local: bin/tools/protoc-gen-grpc-gateway
    out: controller/internal/web/gateway
    opt: [paths=source_relative, standalone=true, grpc_api_configuration=proto/routes.yaml]
