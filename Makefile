BIN := node_modules/.bin
DEPS := node_modules/.package-lock.json
VENV := .tools/venv
GENERATE := $(BIN)/buf generate --template proto/buf.gen.yaml -o

.PHONY: run test test-unit test-node-24 test-interop test-deploy clients lint-clients lint-scripts shop gateway demo bench chart chaos simulate build servers lint typecheck format generate check-generated clean

run: build
	@echo 'Once the node is listening, try this in another terminal, in this folder:'
	@echo "  node -e \"require('weir').connect('127.0.0.1').then(w => w.acquire('login', 'alice')).then(console.log)\""
	node dist/server/cli/main.js serve --rules examples/weir.yaml --http 127.0.0.1:8080

test: build servers .tools/bin/grpcurl .tools/bin/traefik
	@scripts/install-tools.sh caddy haproxy
	$(BIN)/vitest run

# Needs no server, and starts none.
test-unit: build
	$(BIN)/vitest run --project unit

# The suite on the version of Node that the image ships.
test-node-24: .tools/node-24/bin/node
	PATH="$(CURDIR)/$(<D):$$PATH" $(MAKE) test

.tools/node-24/bin/node:
	@scripts/install-node.sh 24 .tools/node-24

test-interop: build servers clients test-python test-go
	go -C test/interop/envoy build -o "$(CURDIR)/.tools/bin/envoy-client"
	go -C test/interop/xds build -o "$(CURDIR)/.tools/bin/xds-server"
	$(BIN)/vitest run --config test/interop/vitest.config.js

test-deploy: $(DEPS) .tools/deploy/installed
	@scripts/install-tools.sh etcd openssl
	PATH="$(CURDIR)/.tools/deploy/bin:$$PATH" $(BIN)/vitest run --config test/deploy/vitest.config.js

.tools/deploy/installed: test/deploy/tools.txt
	@command -v micromamba >/dev/null || \
	  { echo "make test-deploy needs micromamba on PATH, to install kube-apiserver from conda-forge" >&2; exit 1; }
	rm -rf $(@D)
	micromamba create -qy -p "$(CURDIR)/$(@D)" -c conda-forge --file $<
	@touch $@

# What the interop tests run of the Go and Python clients.
clients: $(DEPS) $(VENV)/installed
	@scripts/install-go.sh
	go -C sdk/go test -c -o "$(CURDIR)/.tools/bin/go-driver" ./internal/driver
	go -C examples/go build -o "$(CURDIR)/.tools/bin/go-example"

lint-clients: clients lint-python lint-go
	! gofmt -d test/interop | grep .
	go -C test/interop/envoy vet
	go -C test/interop/xds vet
	! gofmt -d examples/traefik | grep .
	go -C examples/traefik/plugins-local/src/weir vet

.PHONY: lint-go test-go generate-go bench-clients-go
GO_CODE := sdk/go examples/go bench/clients/go

lint-go: $(DEPS)
	@scripts/install-go.sh
	! gofmt -d $(GO_CODE) | grep .
	for module in $(GO_CODE); do go -C $$module vet ./... || exit 1; done
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && cd sdk/go && ../../$(BIN)/buf generate -o "$$fresh" && \
	diff -rq weirpb "$$fresh/weirpb" || { echo "The Go stubs are out of date: run make generate-go" >&2; exit 1; }

test-go: build
	@scripts/install-go.sh
	go -C sdk/go test -race -count=1 ./...

generate-go: $(DEPS)
	@scripts/install-go.sh
	cd sdk/go && ../../$(BIN)/buf generate

bench-clients-go:
	@scripts/install-go.sh
	go -C bench/clients/go build -o "$(CURDIR)/.tools/bin/go-load"

.PHONY: lint-python test-python generate-python bench-clients-python
PYTHON_CODE := sdk/python examples/python bench/clients/load.py

lint-python: bench-clients-python
	$(VENV)/bin/ruff check --config sdk/python/pyproject.toml $(PYTHON_CODE)
	$(VENV)/bin/ruff format --check --config sdk/python/pyproject.toml $(PYTHON_CODE)
	$(VENV)/bin/mypy --config-file sdk/python/pyproject.toml sdk/python/src sdk/python/scripts $(filter-out sdk/python,$(PYTHON_CODE))
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(VENV)/bin/python sdk/python/scripts/generate.py "$$fresh" && \
	diff -rq -x '__*' sdk/python/src/weir/v1 "$$fresh/weir/v1" || \
	{ echo "The Python stubs are out of date: run make generate-python" >&2; exit 1; }

test-python: build $(VENV)/installed
	$(VENV)/bin/python -m pytest -q sdk/python

generate-python: $(VENV)/installed
	$(VENV)/bin/python sdk/python/scripts/generate.py sdk/python/src

bench-clients-python: $(VENV)/installed
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r bench/clients/requirements.txt

$(VENV)/installed: sdk/python/requirements-dev.txt
	@python3 -c 'import ensurepip' 2>/dev/null || scripts/install-tools.sh python3-venv
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

shop: build
	node dist/examples/shop/main.js

gateway: build
	node dist/examples/model-gateway/main.js

demo: build
	@scripts/install-tools.sh etcd redis-server
	node dist/examples/demo/main.js

# For some rows only: make bench ONLY="speed fleet"
bench: build servers bench-clients-python bench-clients-go
	@scripts/install-tools.sh wrk
	node dist/bench/main.js $(ONLY)

# Redraws the chart of docs/performance.md from its first table.
chart: build
	node dist/bench/chart.js | npx --yes -p vega@5 -p vega-lite@5 vl2svg > docs/performance.svg

# For some faults only, or with less waiting: make chaos ONLY="--short redis"
chaos: build servers
	node dist/test/chaos/main.js $(ONLY)

# make simulate SEEDS=10000; to replay one: make simulate FROM=42 SEEDS=1; for leased windows, add SCENARIO=windows
simulate: build
	node dist/test/simulation/main.js --from $(or $(FROM),1) --seeds $(or $(SEEDS),1000) $(if $(PLANT),--plant $(PLANT)) \
	  $(if $(SCENARIO),--scenario $(SCENARIO))

build: $(DEPS)
	npm run --silent build

servers:
	@scripts/install-tools.sh etcd redis-server openssl nginx prometheus chromium

# The manual's examples call it, and Debian has no package of it.
.tools/bin/grpcurl:
	@mkdir -p $(@D)
	@if command -v grpcurl >/dev/null; then ln -sf "$$(command -v grpcurl)" $@; \
	elif command -v micromamba >/dev/null; then \
	  micromamba create -qy -p "$(CURDIR)/.tools/grpcurl" -c conda-forge grpcurl && ln -sf ../grpcurl/bin/grpcurl $@; \
	else scripts/install-go.sh && GOBIN="$(CURDIR)/$(@D)" go install github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.3; fi

.tools/bin/traefik:
	@scripts/install-traefik.sh $@

lint: $(DEPS)
	$(BIN)/biome ci --error-on-warnings .
	$(BIN)/buf lint proto
	$(BIN)/buf format --diff --exit-code proto

lint-scripts:
	@scripts/install-tools.sh shellcheck
	shellcheck .ci/run scripts/*.sh deploy/*.sh deploy/prometheus/*.sh

typecheck: $(DEPS)
	$(BIN)/tsc --noEmit
	$(BIN)/tsc -p server/dashboard/page

format: $(DEPS)
	$(BIN)/biome check --write .
	$(BIN)/buf format --write proto

generate: $(DEPS)
	rm -rf proto/gen
	$(GENERATE) proto/gen
	npm run --silent build
	node dist/server/cli/main.js rules schema > weir.schema.json

check-generated: build
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && \
	$(GENERATE) "$$fresh" && diff -r proto/gen "$$fresh" && \
	node dist/server/cli/main.js rules schema | diff weir.schema.json - || \
	{ echo "Generated files are out of date: run make generate" >&2; exit 1; }

clean:
	rm -rf dist node_modules

$(DEPS): package.json package-lock.json
	npm ci --ignore-scripts
