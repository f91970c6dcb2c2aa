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
  - local: bin/tools/protoc-gen-openapiv2
    out: api-docs
    strategy: all
    types: &documented
      - weft.v1.AgentService
      - weft.v1.ConfigService
      - weft.v1.DiagnosisService
      - weft.v1.FabricService
      - weft.v1.IdentityService.CreateToken
      - weft.v1.IdentityService.ListTokens
      - weft.v1.IdentityService.RevokeToken
      - weft.v1.InspectService
      - weft.v1.SegmentService
      - weft.v1.SignInService
      - weft.v1.StatusService
    opt:
      - grpc_api_configuration=proto/routes.yaml
      - openapi_configuration=proto/openapi.yaml
      - allow_merge=true
      - merge_file_name=openapi
      - openapi_naming_strategy=simple
      - simple_operation_ids=true
      - disable_service_tags=true
  - local: bin/tools/protoc-gen-doc
    out: api-docs
    strategy: all
    types: *documented
    opt: [proto/reference.tmpl, reference.md]
