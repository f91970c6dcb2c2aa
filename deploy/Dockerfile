# From the repository's root:
#   docker build -f deploy/Dockerfile -t weft:0.1.0 .
#   docker build -f deploy/Dockerfile -t weft:0.1.0-rdma --target rdma .
# "make image" gives the plain image with no container engine.

ARG VERSION=0.1.0

FROM golang:1.26-trixie AS source
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
ENV STAMP="-X github.com/weftfabric/weft/internal/version.release=v$VERSION"

FROM source AS build-rdma
RUN apt-get update && apt-get install -y --no-install-recommends libibverbs-dev
RUN CGO_ENABLED=1 go build -trimpath -ldflags "$STAMP" -tags rdma -o /weft ./cmd/weft

FROM source AS build-plain
RUN CGO_ENABLED=0 go build -trimpath -ldflags "$STAMP" -o /weft ./cmd/weft

FROM debian:trixie-slim AS rdma
RUN apt-get update && apt-get install -y --no-install-recommends libibverbs1 ibverbs-providers \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-rdma /weft /weft
USER 65532:65532
ENTRYPOINT ["/weft"]

FROM scratch AS plain
COPY --from=build-plain /weft /weft
USER 65532:65532
ENTRYPOINT ["/weft"]
