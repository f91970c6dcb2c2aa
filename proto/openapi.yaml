# What api-docs/openapi.json says beyond the protos and routes.yaml. The merged
# document takes these from the file that comes first.
openapiOptions:
  file:
    - file: weft/v1/audit.proto
      option:
        info:
          title: Weft
          version: v1
          description: The operators' API, on a controller's --http-listen. Show a bearer token or a client certificate.
        schemes: [HTTPS, HTTP]
        securityDefinitions:
          security:
            bearer:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: '"Bearer ", then what "weft dashboard --bearer" prints.'
        security:
          - securityRequirement:
              bearer: {}
