# The REST routes of the operators' RPCs. They are kept out of the .proto files,
# so that those need no google.api imports. Each rule takes one line, for breaking.sh.
type: google.api.Service
config_version: 3

http:
  rules:
    - {selector: weft.v1.StatusService.GetStatus, get: /v1/status}

    - {selector: weft.v1.FabricService.ListNodes, get: /v1/nodes}
    - {selector: weft.v1.FabricService.GetNode, get: "/v1/nodes/{name}"}
    - {selector: weft.v1.FabricService.ListSessions, get: /v1/sessions}
    - {selector: weft.v1.FabricService.ListSegments, get: /v1/segments}
    - {selector: weft.v1.FabricService.ListEvents, get: /v1/events}
    - {selector: weft.v1.FabricService.WatchEvents, get: "/v1/events:watch"}

    - {selector: weft.v1.InspectService.InspectNode, get: "/v1/nodes/{node}:inspect"}
    - {selector: weft.v1.InspectService.ListTraffic, get: /v1/traffic}
    - {selector: weft.v1.InspectService.InspectSegment, get: "/v1/segments/{node}/{namespace}/{name}:inspect"}

    - {selector: weft.v1.ConfigService.GetConfig, get: /v1/config}
    - {selector: weft.v1.ConfigService.ChangeConfig, post: "/v1/config:change", body: "*"}
    - {selector: weft.v1.ConfigService.EndSession, post: "/v1/sessions/{node_a}/{node_b}:end", body: "*"}
    - {selector: weft.v1.SegmentService.RevokeSegment, post: "/v1/segments/{node}/{namespace}/{name}:revoke", body: "*"}

    - {selector: weft.v1.DiagnosisService.ListPaths, get: /v1/paths}
    - {selector: weft.v1.DiagnosisService.Sweep, post: "/v1/paths:sweep", body: "*"}

    - {selector: weft.v1.IdentityService.ListTokens, get: /v1/tokens}
    - {selector: weft.v1.IdentityService.CreateToken, post: /v1/tokens, body: "*"}
    - {selector: weft.v1.IdentityService.RevokeToken, delete: "/v1/tokens/{id}"}

    - {selector: weft.v1.SignInService.ListSignIns, get: /v1/sign-ins}
    - {selector: weft.v1.SignInService.CreateSignIn, post: /v1/sign-ins, body: "*"}
    - {selector: weft.v1.SignInService.RevokeSignIn, delete: "/v1/sign-ins/{id}"}
