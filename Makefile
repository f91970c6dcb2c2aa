# A target needs only Go and make, unless its comment says more.

VERSION  := 0.1.0
GO       ?= go
PKGS     ?= ./...
FUZZTIME ?= 10s
TOOLS    := $(CURDIR)/bin/tools

export CGO_ENABLED := 0

GENERATORS := $(TOOLS)/buf $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-go-grpc \
	$(TOOLS)/protoc-gen-grpc-gateway $(TOOLS)/protoc-gen-openapiv2 $(TOOLS)/protoc-gen-doc
GENERATED  := proto api-docs controller/internal/web/gateway

.PHONY: build build-rdma dist image manifests test test-dist test-release test-arm64 test-python test-lab test-rdma test-api test-ui screenshots test-helm test-k8s chaos race lint lint-rdma vet generate check-generated check-api record-api check-breaking record-breaking record-stored fuzz demo bench bench-growth bench-scale clean

build:
	$(GO) build -o bin/weft ./cmd/weft

# Needs a C compiler and libibverbs-dev.
build-rdma:
	CGO_ENABLED=1 $(GO) build -tags rdma -o bin/weft ./cmd/weft

# Without -trimpath a build shares the cache of "make build", and holds this machine's paths.
TRIMPATH ?= -trimpath
RELEASE   = GOOS=linux $(GO) build $(TRIMPATH) -ldflags '-X github.com/weftfabric/weft/internal/version.release=v$(VERSION)'

# Needs GNU tar. Archives and their SHA256SUMS, in DIST.
DIST   ?= bin/dist
ARCHES ?= amd64 arm64
dist:
	mkdir -p "$(DIST)" && rm -f "$(DIST)"/weft-*.tar.gz "$(DIST)"/SHA256SUMS
	@set -e; stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; for arch in $(ARCHES); do \
		name=weft-$(VERSION)-linux-$$arch; echo "$(DIST)/$$name.tar.gz"; \
		GOARCH=$$arch $(RELEASE) -o "$$stage/$$name/bin/weft" ./cmd/weft; \
		cp -R --parents LICENSE README.md deploy/systemd "$$stage/$$name"; \
		tar -C "$$stage" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX -czf "$(DIST)/$$name.tar.gz" $$name; \
	done
	cd "$(DIST)" && sha256sum weft-*.tar.gz >SHA256SUMS

IMAGE ?= weft:$(VERSION)
ARCH  ?= $(shell $(GO) env GOARCH)
image:
	GOARCH=$(ARCH) $(RELEASE) -o bin/image/weft ./cmd/weft
	$(GO) run ./deploy/image -program bin/image/weft -tag $(IMAGE) -o bin/weft-image.tar

# Needs helm.
manifests:
	deploy/kubernetes/render >deploy/kubernetes/weft.yaml

# The test cache cannot see a change to the weft binary, so it is turned off. The
# end-to-end tests mostly wait, so more packages run at once than there are CPUs.
TEST = FABRICTEST_WEFT="$(CURDIR)/bin/weft" $(GO) test -count=1 -vet=off -timeout 10m -p 4

test: build
	$(TEST) $(PKGS)

# Needs git and what dist does. It packs only this machine's architecture.
TEST_DIST = $(GO) test -count=1 -timeout 20m -tags dist ./test/dist -version $(VERSION)
test-dist:
	$(MAKE) --no-print-directory dist DIST=bin/dist-test ARCHES=$(ARCH) TRIMPATH=
	$(TEST_DIST) -archives "$(CURDIR)/bin/dist-test" -arches $(ARCH)

# The same on the archives that are published. Needs qemu-user too.
test-release: dist
	$(TEST_DIST) -archives "$(abspath $(DIST))" -arches "$(ARCHES)"

# Needs qemu-user, under which no huge pages are had.
ARM64_PKGS ?= ./dataplane/ring ./dataplane/shm ./dataplane/port
test-arm64:
	GOARCH=arm64 $(GO) test -count=1 -vet=off -timeout 10m -exec qemu-aarch64 -skip HugePages $(ARM64_PKGS)

# Needs python3.
test-python: build
	$(TEST) -tags python ./examples/python/...

# Needs root, for namespaces and other users' ids.
test-lab: build
	$(TEST) -tags lab -run Lab ./test/...

# Needs root, ip, nft and nsenter. SEED=0 picks a seed and prints it.
FAULTS ?= 210
SEED   ?= 0
chaos:
	$(GO) test -count=1 -v -timeout 60m -tags lab -run TestChaos ./test/chaos -faults $(FAULTS) -seed $(SEED)

# Needs Debian, qemu-system-x86, kmod, ibverbs-providers and what build-rdma does.
test-rdma:
	test/lab/test-rdma

# Needs bash, curl, jq, grpcurl and promtool.
test-api: build
	$(TEST) -tags api ./test/apiguide ./test/metrics

# Needs chromium.
test-ui: build
	$(TEST) -tags ui -parallel 5 -run TestDashboard ./test/ui

# Needs chromium. It takes some minutes.
screenshots: build
	$(TEST) -tags ui -v -run TestScreenshots ./test/ui -screenshots "$(CURDIR)/bin/screenshots"

# Needs helm and openssl.
test-helm:
	$(GO) test -count=1 -tags helm ./test/helm

# Needs Debian, root, cgroup v1, micromamba, a C compiler, openssl and iproute2.
test-k8s:
	test/lab/test-k8s

# Needs a C compiler. Package bench only starts programs and tabulates, which the
# detector would stretch to minutes.
race:
	CGO_ENABLED=1 $(GO) build -race -ldflags=-w -o bin/weft-race ./cmd/weft
	CGO_ENABLED=1 FABRICTEST_WEFT="$(CURDIR)/bin/weft-race" $(GO) test -race -vet=off -count=1 -timeout 15m -p 3 \
		$$($(GO) list $(PKGS) | grep -v '/weft/bench$$')

lint: $(TOOLS)/golangci-lint
	$(TOOLS)/golangci-lint run --allow-serial-runners $(PKGS)

# Lints and vets the code behind the tag rdma. Needs what build-rdma does. The other
# two tags let it share the cache of the builds without C.
RDMA_TAGS := rdma,netgo,osusergo
RDMA_PKGS := ./dataplane/... ./test/rdma/... ./test/rdmaud/...
lint-rdma: $(TOOLS)/golangci-lint
	CGO_ENABLED=1 $(TOOLS)/golangci-lint run --allow-serial-runners --build-tags $(RDMA_TAGS) $(RDMA_PKGS)
	CGO_ENABLED=1 $(GO) vet -tags $(RDMA_TAGS) $(RDMA_PKGS)

# The second run compiles the portable twins of the amd64 assembly.
vet:
	$(GO) vet -tags lab,python,helm,api,ui,k8s,dist,record $(PKGS)
	GOARCH=arm64 $(GO) vet ./dataplane/...

generate: $(GENERATORS)
	PATH="$(TOOLS):$$PATH" proto/generate.sh

check-generated: $(GENERATORS)
	@before=$$(mktemp -d) && trap 'rm -rf "$$before"' EXIT && cp -R --parents $(GENERATED) "$$before" && \
	$(MAKE) --no-print-directory generate && \
	for dir in $(GENERATED); do \
		diff -ru "$$before/$$dir" $$dir || { echo "the generated files were stale: commit the new ones" >&2; exit 1; }; \
	done

check-api:
	$(GO) run ./internal/apicheck

# Only appends: it refuses a removal or an incompatible change, as check-api does.
record-api:
	$(GO) run ./internal/apicheck -record

check-breaking: $(TOOLS)/buf
	proto/breaking.sh check

# It too refuses what breaks the last baseline.
record-breaking: $(TOOLS)/buf
	proto/breaking.sh record

record-stored: build
	$(TEST) -tags record -run TestRecord ./test/stored -into testdata/$(VERSION)

# Go fuzzes one target at a time.
fuzz:
	@set -e; for dir in $$($(GO) list -f '{{.Dir}}' $(PKGS)); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' "$$dir"/*.go); do \
			echo "$$target in $$dir"; \
			$(GO) test "$$dir" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s; \
		done; \
	done

demo: build
	$(GO) build -o bin/demo ./examples/demo
	bin/demo -weft bin/weft

bench: build
	$(GO) run ./bench

# Needs 11 GiB of free memory. It rewrites the plot in docs/.
bench-growth: build
	$(GO) run ./bench -growth -rounds 3 -duration 400ms -plot docs/performance.svg

bench-scale:
	$(GO) run ./bench/scale

clean:
	rm -rf bin

$(GENERATORS): tools/go.mod
	GOBIN="$(TOOLS)" $(GO) -C tools install tool
	@touch $(GENERATORS)

$(TOOLS)/golangci-lint: tools/lint/go.mod
	GOBIN="$(TOOLS)" $(GO) -C tools/lint install tool
	@touch $@
