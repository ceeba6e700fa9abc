# make demo     the host on private servers, with a sign-up service to watch
# make build    bin/kzhost
# make test     every quick test, with the race detector
# make faults   crashes and outages too, through the binary
# make promises those of them that docs/guarantees.md cites
# make outages  handlers that fail, hang and are slow, at full size and under default settings
# make soak     200,000 events through a schedule of faults; SEED=n picks another
# make bench    kzhost beside its peers; BENCH='-h' lists the options
# make lint     gofmt, golangci-lint and go vet
#
# make release        archives and .deb packages in bin/dist; publishes nothing
# make test-install   installs the last commit in each way, and runs what it installed
# make vulncheck      known vulnerabilities in the code that kzhost calls
#
# Each installs the servers that it needs, if they are missing. To choose them:
#
#   make test faults FROM=conda   RabbitMQ 4.2 and PostgreSQL 18
#   make test faults FROM=apt     the system's; on Debian 12, RabbitMQ 3.10 and PostgreSQL 15

SEED ?= 1
GOVULNCHECK_VERSION := v1.10.0
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(CURDIR)/bin/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

install := KZDEV_FROM=$(FROM) scripts/install.sh
with-tools := PATH="$$(scripts/install.sh --path)"
with-servers := $(with-tools) RUSTC="$${RUSTC:-$$(scripts/install.sh --where rust)}" go run ./internal/testenv/withservers
# Instrumented, wazero takes ten times as long to compile a plugin. Only its compiler is left out: a package
# that uses sync.Map would leave an uninstrumented copy for all to link, and so false reports.
compiler := github.com/tetratelabs/wazero/internal/engine/wazevo
# As GOFLAGS, these reach the binary that the tests build, too.
quick-compiler := GOFLAGS="$$(go env GOFLAGS) $(foreach part,ssa frontend backend/...,-gcflags=$(compiler)/$(part)=-race=false)"

ifdef FROM
where = $$(dirname "$$($(install) --where $(1))")
chosen := KZDEV_RABBITMQ_BIN="$(call where,rabbitmq)" KZDEV_POSTGRES_BIN="$(call where,postgres)"
unexport KZTEST_BROKER_URL KZTEST_MANAGEMENT_URL KZTEST_DATABASE_URL
endif

.PHONY: build demo test faults promises outages soak bench lint release test-install vulncheck servers test-tools

build:
	CGO_ENABLED=0 go build -o bin/kzhost ./cmd/kzhost

demo: servers build
	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o plugins/welcome.wasm ./plugins/welcome
	CGO_ENABLED=0 go build -o bin/signup ./examples/signup
	@exec env $(chosen) bin/kzhost dev --sql examples/signup/schema.sql -- bin/signup

# lint runs go vet.
test: test-tools
	$(chosen) $(quick-compiler) $(with-servers) sh -c 'go test -race -vet=off -count=1 -timeout 20m ./... && go test -C bench -race -vet=off -count=1 ./...'

faults: test-tools
	@$(install) pgbouncer
	$(chosen) $(with-servers) go test -tags faults -count=1 -timeout 60m ./test/... ./internal/testenv

promises: test-tools
	$(chosen) $(with-servers) go test -tags faults -count=1 -timeout 30m ./test -run "^($$(grep -o 'Test[A-Z][A-Za-z]*' docs/guarantees.md | paste -sd '|' -))$$"

outages: test-tools
	$(chosen) $(with-servers) go test -tags faults -count=1 -timeout 90m -v ./test -args -judge.full \
		-test.run "^($$(grep -ho 'Test[A-Z][A-Za-z]*' test/judge*_test.go | paste -sd '|' -))$$"

soak: test-tools
	$(chosen) $(with-servers) go test -tags faults -count=1 -timeout 60m -v -run TestSoak ./test/ -args -soak.events=200000 -soak.seed=$(SEED)

bench: test-tools build
	bin/kzhost plugin build bench/decode -o bin/decode.wasm
	bin/kzhost plugin build plugins/ledger -o bin/ledger.wasm
	GOOS=wasip1 GOARCH=wasm go build -C bench -buildvcs=false -o ../bin/command.wasm ./command
	"$${RUSTC:-$$(scripts/install.sh --where rust)}" --edition=2021 --target=wasm32-unknown-unknown --crate-type=cdylib -O -Cstrip=debuginfo -o bin/trivial.wasm bench/trivial/trivial.rs
	CGO_ENABLED=0 go build -C bench -o ../bin/bench .
	$(chosen) bin/bench $(BENCH)

# Without cgo, as kzhost is built, so that the builds share their cache.
lint: export CGO_ENABLED = 0
lint: $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "Run gofmt -w on:" $$unformatted; exit 1; }
	$(GOLANGCI_LINT) run ./...
	cd bench && $(GOLANGCI_LINT) run ./...
	go vet -tags faults,install,record ./...
	go vet -C bench ./...

release:
	@$(install) goreleaser
	$(with-tools) goreleaser release --snapshot --clean

test-install: servers
	@$(install) goreleaser
	$(chosen) $(with-tools) go test -tags install -count=1 -timeout 60m -run TestInstall ./test/

vulncheck:
	go run golang.org/x/vuln/cmd/govulncheck@$(GOVULNCHECK_VERSION) ./...

servers:
	@$(install) rabbitmq postgres

test-tools: servers
	@$(install) valkey rust chromium node curl

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install -ldflags='-s -w' github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
