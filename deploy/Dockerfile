# From the repository's root: docker build -f deploy/Dockerfile -t weir .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=0.0.0
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make build VERSION=$VERSION

FROM scratch
# The system roots, for an upstream tls block with no ca_file.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/weir /usr/bin/weir
USER 65532:65532
# Mount proxy.hcl here, where every subcommand looks by default.
WORKDIR /etc/weir
ENTRYPOINT ["/usr/bin/weir"]
CMD ["run"]
