#!/bin/sh
# Formats and lints proto/, and generates its Go code. Needs buf, protoc-gen-go
# and protoc-gen-go-grpc in bin/tools.
set -eu
cd "$(dirname "$0")/.."

mkdir -p bin/protodeps/buf/validate
CGO_ENABLED=0 go run ./internal/protodeps >bin/protodeps/buf/validate/validate.proto

bin/tools/buf format --write proto
bin/tools/buf lint proto
bin/tools/buf generate
