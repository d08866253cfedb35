# The race detector needs a C compiler, which a machine with only Go and make lacks.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
# SQLite and wazero's compiler take many times as long under the race detector, and share no memory with our code.
# List no package that uses sync.Map: the linker may take its copy for all, and the detector then reports false races.
UNWATCHED := modernc.org/sqlite/lib $(addprefix github.com/tetratelabs/wazero/internal/engine/wazevo/,backend/... frontend ssa)
# Tests mostly wait, so more of them can run at once than there are cores. make lint runs go vet.
GOTEST := go test $(RACE) $(UNWATCHED:%=-gcflags=%=-race=false) -vet=off -parallel 8 -timeout 15m
# The property tests are seeded. Another seed explores further, and 0 picks one at random.
export RAPID_SEED ?= 1

KAFKA_LIBS := $(or $(WAYBILL_TEST_KAFKA_LIBS),$(CURDIR)/.cache/kafka)
# Only the targets that fetch Kafka's jars name their folder.
test-real bench chaos chaos-short soak: export WAYBILL_TEST_KAFKA_LIBS = $(KAFKA_LIBS)
REGISTRY_LIBS := $(or $(WAYBILL_TEST_REGISTRY_LIBS),$(CURDIR)/.cache/registry)
test-real: export WAYBILL_TEST_REGISTRY_LIBS = $(REGISTRY_LIBS)
WITH_SERVERS := go run ./test/withservers
# ABOVE has the tests that hold on every backend, and REAL all that have a use for a real server.
ABOVE := $(addprefix ./test/,sender outbox inbox durable consumer await pipe schema telemetry) ./cmd/waybill ./examples/...
REAL := ./kafka/... ./test/kafka ./test/logins ./iggy/... ./config/... ./test/sqlstore ./test/secrets ./test/services ./test/interop ./test/wrappers $(ABOVE)

GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
CRATES := wasm/rust wasm/testdata/suite-rust wasm/testdata/transform-rust bench/internal/guests/rust
BENCHES ?= xml schema wasm send consume outbox inbox waits transform kafkago iggy sweep
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)

.PHONY: demo build confirmed.wasm test test-real real-suites bench real-benches chaos chaos-short soak fuzz lint dist check-dist clean

## demo: send orders and await a confirmation, on $WAYBILL_BROKER or an embedded broker
demo: confirmed.wasm
	@go run ./examples/demo confirmed.wasm

confirmed.wasm:
	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o $@ ./examples/confirmed

## build: the command, as bin/waybill
build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/waybill

## test: all tests that need nothing but Go
test:
	@$(if $(RACE),,echo "*** no C compiler: testing WITHOUT the race detector ***")
	@scripts/go-test $(GOTEST) -p 3 ./...

## test-real: the tests on Apache Kafka, Iggy, Apicurio Registry, PostgreSQL, MySQL and MariaDB; see docs/development.md
test-real: $(KAFKA_LIBS) $(REGISTRY_LIBS)
	$(WITH_SERVERS) $(MAKE) --no-print-directory real-suites

# The dialect doesn't depend on the backend, so MySQL and MariaDB run with the first one only.
real-suites: confirmed.wasm
	@WAYBILL_TEST_BROKER="$$WAYBILL_TEST_KAFKA" scripts/go-test $(GOTEST) -count=1 $(REAL)
	@set -e; unset WAYBILL_TEST_MYSQL WAYBILL_TEST_MARIADB; for url in $$WAYBILL_TEST_BROKERS; do \
		echo "== $${url%%:*}"; \
		WAYBILL_BROKER="$$url" go run ./examples/demo confirmed.wasm; \
		[ "$$url" = "$$WAYBILL_TEST_KAFKA" ] || WAYBILL_TEST_BROKER="$$url" scripts/go-test $(GOTEST) -count=1 -short $(ABOVE); \
	done

$(KAFKA_LIBS):
	rm -rf $@.part
	mvn -q -f test/kafkaserver/pom.xml dependency:copy-dependencies -DoutputDirectory=$@.part
	mv $@.part $@

$(REGISTRY_LIBS):
	rm -rf $@.part
	mvn -q -f test/registryserver/pom.xml dependency:copy -DoutputDirectory=$@.part
	cd $@.part && tar -xzf *.tar.gz && rm *.tar.gz
	mv $@.part $@

## bench: each ratio against its target; BENCHES="xml send" and BENCHFLAGS="-run 2.KB" narrow it
bench: $(KAFKA_LIBS)
	cd bench && go build -o ../bin/bench/ $(addprefix ./,$(BENCHES))
	$(WITH_SERVERS) $(MAKE) --no-print-directory real-benches

real-benches:
	@set -e; cd bench; for name in $(BENCHES); do echo "== $$name"; ../bin/bench/$$name $(BENCHFLAGS); done

## chaos: faults on processes, connections and the log, on three Kafka nodes and on Iggy; see docs/chaos.md
chaos: $(KAFKA_LIBS)
	go run ./test/chaos $(CHAOSFLAGS)

chaos-short: $(KAFKA_LIBS)
	go run ./test/chaos -short $(CHAOSFLAGS)

## soak: ten minutes of steady load, which must leave memory and goroutines flat
soak: $(KAFKA_LIBS)
	go run ./test/soak

## fuzz: every fuzz target, for FUZZTIME each
FUZZTIME ?= 30s
fuzz:
	@set -e; git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=: read -r file target; do \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$${target#func }$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 5x; \
	done

## lint: go vet and golangci-lint, then rustfmt and clippy
lint:
	go vet ./...
	GOOS=wasip1 GOARCH=wasm go vet ./wasm/guest ./examples/confirmed ./examples/orderadapter/answer ./examples/router/priority ./examples/transform/reshape
	$(GOLANGCI_LINT) run ./...
	cd bench && go vet ./... && $(GOLANGCI_LINT) run ./...
	cd wasm/rust && cargo clippy -q --all-targets -- -D warnings
	set -e; for crate in $(CRATES); do \
		(cd $$crate && cargo fmt --check && cargo clippy -q --target wasm32-unknown-unknown -- -D warnings); \
	done

## dist: an archive of the command for each of PLATFORMS, in dist/
dist: confirmed.wasm
	scripts/dist $(VERSION) $(PLATFORMS)

## check-dist: take HEAD as a user would, from a git URL and from an archive, and run the release's programs on it
check-dist:
	scripts/check-dist
	scripts/check-release

clean:
	rm -rf bin dist .cache confirmed.wasm
