version: "2"

run:
  timeout: 10m
  build-tags: [lab, python, helm, k8s, api, ui, dist]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - usestdlibvars
    - wastedassign

  exclusions:
    generated: strict
    presets:
      - std-error-handling # unchecked Close, Flush, Remove and printing

  settings:
    errorlint:
      errorf: false # %v hides a cause on purpose
    nolintlint:
      require-explanation: true
      require-specific: true

    # The import rule. Tests may cross the layers, to run the real parts together.
    depguard:
      rules:
        unsafe:
          list-mode: lax
          files: ["!${base-path}/dataplane/**"]
          deny:
            - pkg: unsafe
              desc: unsafe stays inside dataplane/, behind safe types
        etcd:
          list-mode: lax
          files: ["!${base-path}/controller/**", "!$test"]
          deny:
            - pkg: go.etcd.io
              desc: only the controller knows etcd
        dataplane:
          list-mode: strict
          files: ["${base-path}/dataplane/**", "!$test"]
          allow:
            - $gostd
            - golang.org/x/
            - github.com/dustin/go-humanize
            - github.com/weftfabric/weft/dataplane
        weft:
          list-mode: lax
          files: ["${base-path}/*.go", "!$test"]
          deny:
            - pkg: github.com/weftfabric/weft/agent
              desc: the client library reaches the agent through its socket
            - pkg: github.com/weftfabric/weft/controller
              desc: the client library knows no controller
            - pkg: k8s.io
              desc: importing weft must not link Kubernetes
        agent:
          list-mode: lax
          files: ["${base-path}/agent/**", "!$test"]
          deny:
            - pkg: github.com/weftfabric/weft$
              desc: the agent does not use the client library
            - pkg: github.com/weftfabric/weft/controller
              desc: the agent reaches the controller through proto/
        controller:
          list-mode: lax
          files: ["${base-path}/controller/**", "!$test"]
          deny:
            - pkg: github.com/weftfabric/weft$
              desc: the controller does not use the client library
            - pkg: github.com/weftfabric/weft/agent
              desc: the controller reaches agents through proto/
            - pkg: github.com/weftfabric/weft/dataplane
              desc: the controller carries no data
          allow:
            - github.com/weftfabric/weft/dataplane/fault
        leaves:
          list-mode: lax
          files:
            - ${base-path}/proto/**
            - ${base-path}/internal/access/**
            - ${base-path}/internal/local/**
            - ${base-path}/internal/names/**
            - ${base-path}/internal/pki/**
            - "!$test"
          deny:
            - pkg: github.com/weftfabric/weft$
              desc: a leaf package is imported by the layers and imports none
            - pkg: github.com/weftfabric/weft/agent
              desc: a leaf package is imported by the layers and imports none
            - pkg: github.com/weftfabric/weft/controller
              desc: a leaf package is imported by the layers and imports none
        commands:
          list-mode: lax
          files: ["!${base-path}/cmd/**", "!$test"]
          deny:
            - pkg: github.com/weftfabric/weft/internal/cli
              desc: only cmd/ imports the command line
