version: v2
modules:
  - path: proto
    lint:
      use: [STANDARD]
    breaking:
      use: [FILE]
  # Written by proto/generate.sh.
  - path: bin/protodeps
    lint:
      ignore: [bin/protodeps]
