# docs/development.md describes the targets and what each one needs.

TESTFLAGS ?=
PACKAGES  ?= ./...
FUZZTIME  ?= 1m
BENCH     ?=
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64

# 1.2.0 on the tag v1.2.0, 1.2.0+3.g1a2b3c4 after it, and 0.0.0+g1a2b3c4 before any tag: .deb and .rpm both sort these rightly.
VERSION ?= $(or $(shell git describe --tags --match 'v[0-9]*' --always --dirty=.dirty 2>/dev/null | \
	sed -E 's/^([0-9a-f]+(\.dirty)?)$$/0.0.0+g\1/; s/^v//; s/-([0-9]+)-g/+\1.g/; s/^([^+]*)\.dirty$$/\1+dirty/'),0.0.0)

# The tests that need more than Go and Redis are behind these build tags.
TAGS := monitoring,apps,dist,stores

NFPM    := .tools/nfpm-v2.48.0/nfpm
SOURCES := $(wildcard cmd config dev internal proxy resp rules)

# Begins a recipe that starts Redis servers.
with_server = WEIR_TEST_SERVER=$$(.ci/find-server) && export WEIR_TEST_SERVER &&

# dev/ is a module of its own, so go must be run inside it. These two sort a list of packages by module.
in_product = $(filter-out ./dev/% weir/dev/%,$(1))
in_dev     = $(strip $(patsubst ./dev/%,./%,$(filter ./dev/% weir/dev/%,$(1))) $(if $(filter ./... weir/...,$(1)),./...))

.PHONY: build demo test test-product test-dev test-tools test-stores apps soak fuzz bench lint dist test-dist clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)' -o bin/weir ./cmd/weir

demo:
	@go -C dev build -o '$(CURDIR)/.tools/demo' ./demo
	@$(with_server) exec .tools/demo $(if $(filter-out 0,$(KEEP)),-keep)

# The modules run side by side, since the tests in dev/ mostly wait. -k lets one finish when the other fails.
# Both need the product, and would each compile it if it were not in Go's cache by then.
test:
	$(if $(strip $(PACKAGES)),,$(error PACKAGES is empty))
	go build -buildvcs=false $(filter -race,$(TESTFLAGS)) ./...
	@$(with_server) $(MAKE) --no-print-directory -k -j2 \
		$(if $(call in_product,$(PACKAGES)),test-product) $(if $(call in_dev,$(PACKAGES)),test-dev)

# Go's test cache sees neither the server nor the weir binary that tests start, hence -count=1.
test-product:
	go test -count=1 $(TESTFLAGS) $(call in_product,$(PACKAGES))

# One package at a time, so that the two runs together do not crowd a small machine.
test-dev:
	go -C dev test -count=1 -p 1 $(TESTFLAGS) $(call in_dev,$(PACKAGES))

# A build tag adds tests and removes none, so the tagged ones are picked by name.
tool_files = $(shell grep -rl --include='*_test.go' '^//go:build.*monitoring' $(SOURCES))
tool_tests = $(shell grep -hoE '^func Test[[:alnum:]_]+' $(tool_files) /dev/null | cut -c6- | paste -sd'|' -)
tool_dirs  = $(addprefix ./,$(sort $(dir $(tool_files))))
tool_flags = -tags monitoring -count=1 $(TESTFLAGS) -run '^($(tool_tests))$$'

test-tools:
	$(if $(tool_tests),,$(error no test has the build tag monitoring))
	$(with_server) go test $(tool_flags) $(call in_product,$(tool_dirs))
	$(with_server) go -C dev test $(tool_flags) $(call in_dev,$(tool_dirs))

store_tests = $(shell grep -hoE '^func Test[[:alnum:]_]+' dev/e2e/stores_test.go | cut -c6- | paste -sd'|' -)

test-stores:
	$(if $(store_tests),,$(error dev/e2e/stores_test.go has no test))
	$(with_server) go -C dev test -tags stores -count=1 $(TESTFLAGS) -run '^($(store_tests))$$' ./e2e

apps: dev/apptest/testdata/node_modules
	$(with_server) go -C dev test -tags apps -count=1 $(TESTFLAGS) ./apptest

dev/apptest/testdata/node_modules: dev/apptest/testdata/package-lock.json
	cd $(@D) && npm ci --ignore-scripts
	touch $@

soak:
	$(with_server) WEIR_SOAK=10m go -C dev test ./e2e -run TestFaults -v -timeout 20m
	$(with_server) WEIR_SOAK=5m go -C dev test ./e2e -run TestArchiveLedger -v -timeout 20m

# Go fuzzes one target of one package at a time.
fuzz:
	@$(with_server) grep -roE --include='*_test.go' '^func Fuzz[[:alnum:]_]+' $(SOURCES) | \
	while IFS=': ' read -r file _ target; do \
		echo "$$file: $$target"; \
		go -C "$${file%/*}" test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) </dev/null || exit; \
	done

bench:
	go -C dev build -o '$(CURDIR)/.tools/bench' ./bench
	$(with_server) exec .tools/bench $(BENCH)

# The linter's cache holds absolute paths, so results from a checkout that has gone would fail this one.
lint:
	@unformatted=$$(gofmt -l $(SOURCES)) && \
		{ test -z "$$unformatted" || { echo "run gofmt -w on:" $$unformatted >&2; exit 1; }; }
	go vet -tags $(TAGS) ./...
	go -C dev vet -tags $(TAGS) ./...
	GOLANGCI_LINT_CACHE='$(CURDIR)/.tools/lint-cache' golangci-lint run
	cd dev && GOLANGCI_LINT_CACHE='$(CURDIR)/.tools/lint-cache' golangci-lint run

dist: $(NFPM)
	NFPM=$(NFPM) deploy/package/build $(VERSION) $(PLATFORMS)

# Installing by version keeps nfpm's dependencies out of go.mod.
.tools/nfpm-%/nfpm:
	GOBIN='$(CURDIR)/$(@D)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$*

test-dist: dist
	$(with_server) WEIR_VERSION=$(VERSION) WEIR_PLATFORMS='$(PLATFORMS)' \
		go -C dev test -tags dist -count=1 $(TESTFLAGS) ./disttest

clean:
	rm -rf .tools bin dist dev/apptest/testdata/node_modules
