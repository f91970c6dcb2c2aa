#!/bin/sh
# Formats and lints proto/, and generates its Go code, the REST gateway and the API's
# reference. Needs the programs of tools/go.mod in bin/tools.
set -eu
cd "$(dirname "$0")/.."

mkdir -p bin/protodeps/buf/validate
CGO_ENABLED=0 go run ./internal/protodeps >bin/protodeps/buf/validate/validate.proto

bin/tools/buf format --write proto
bin/tools/buf lint proto
ROUTES=$(cat proto/routes.yaml) bin/tools/buf generate
mv api-docs/openapi.swagger.json api-docs/openapi.json
