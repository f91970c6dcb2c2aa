#!/bin/sh
# "check" fails if the protos or the REST routes break a client of proto/baseline.
# "record" then makes them the baseline. Needs buf in bin/tools.
set -eu
cd "$(dirname "$0")/.."
baseline=proto/baseline

check() {
	bin/tools/buf breaking proto --against $baseline/image.binpb --exclude-imports
	lost=$(routes | LC_ALL=C comm -13 - $baseline/routes.txt)
	if [ -n "$lost" ]; then
		printf 'proto/routes.yaml has lost or changed these routes; put them back, and add new ones beside them:\n%s\n' "$lost" >&2
		exit 1
	fi
}

routes() { sed -n 's/^ *- //p' proto/routes.yaml | LC_ALL=C sort; }

mkdir -p bin/protodeps/buf/validate
CGO_ENABLED=0 go run ./internal/protodeps >bin/protodeps/buf/validate/validate.proto

case ${1-} in
check) check ;;
record)
	if [ -d $baseline ]; then check; else mkdir $baseline; fi
	bin/tools/buf build proto --exclude-source-info -o $baseline/image.binpb
	routes >$baseline/routes.txt
	;;
*)
	echo "usage: $0 check|record" >&2
	exit 2
	;;
esac
