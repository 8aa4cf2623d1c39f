PYTHON ?= python3
BIN := .venv/bin
# Generated code must load under the oldest protobuf that we allow, so the
# generator is old, and lives apart from the current libraries in .venv.
OLD := .tools/old-protobuf
LOWEST := .tools/lowest
BIOME := npx --yes @biomejs/biome@2.6.11
# Empty without Node. scripts/clients.py then says what it skips.
NODE_MODULES := $(if $(shell command -v npm),clients/typescript/node_modules/.installed)
# One worker more than two cores, because tests often wait for a daemon or a disk.
PARALLEL := --numprocesses=3 --dist=loadfile

.PHONY: run test test-all test-lowest soak bench bench-quick lint format generate surface

run: .venv/.runtime
	@echo 'In another terminal: . .venv/bin/activate'
	$(BIN)/threadd serve

# The fast tests, which need only Python. tests/support/tiers.py says which they are.
test: .venv/.dev
	$(BIN)/pytest $(PARALLEL) -m 'not (slow or external)' $(ARGS)

test-all: .venv/.dev $(NODE_MODULES)
	$(BIN)/pytest $(PARALLEL) $(ARGS)

# The daemon, the client and the CLI, on the lowest version of each library that we allow.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest $(PARALLEL) \
		tests/daemon/contract tests/daemon/search $(filter-out %/test_tracing.py,$(wildcard tests/daemon/server/test_*.py)) \
		tests/apps/cli tests/client \
		tests/daemon/storage/test_engine_contract.py tests/release/test_old_data.py \
		--ignore=tests/daemon/contract/test_context.py --ignore=tests/client/test_sdk_objects.py \
		--ignore=tests/daemon/search/test_recall.py --ignore=tests/daemon/search/test_semantic.py $(ARGS)

soak: .venv/.dev
	$(BIN)/pytest --soak --capture=no tests/proof/test_crashes.py tests/proof/test_model.py $(ARGS)

bench: .venv/.dev
	$(BIN)/python -m bench $(ROWS)

bench-quick: .venv/.dev
	$(BIN)/python -m bench --quick $(ROWS)

lint: .venv/.dev $(OLD)/.installed $(NODE_MODULES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings
	$(BIN)/buf lint
	$(BIN)/buf breaking --against tests/release/api.binpb
	$(BIN)/buf format --diff --exit-code
	$(OLD)/bin/python scripts/generate.py --check
	$(OLD)/bin/python scripts/clients.py lint

format: .venv/.dev $(NODE_MODULES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIOME) check --write
	$(BIN)/buf format --write
	$(BIN)/python scripts/clients.py format

generate: $(OLD)/.installed $(NODE_MODULES)
	$(OLD)/bin/python scripts/generate.py
	$(OLD)/bin/python scripts/clients.py generate

# Records the API as it stands, as the one that later changes must not break.
surface: .venv/.dev
	$(BIN)/buf build --exclude-source-info --output tests/release/api.binpb
	PYTHONPATH=tests $(BIN)/python -m release.surface

clients/typescript/node_modules/.installed: clients/typescript/package-lock.json
	cd clients/typescript && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.runtime

$(OLD)/.installed: pyproject.toml
	$(PYTHON) -m venv $(OLD)
	$(OLD)/bin/pip install --quiet --editable . grpcio==1.71.2 grpcio-tools==1.71.2 unasync ruff
	@touch $@

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -Eo '[a-z0-9-]+(\[[a-z]+\])?>=[0-9.]+' pyproject.toml | sed 's/\[.*\]//; s/>=/==/' > $(LOWEST)/pins
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/pins --editable '.[postgres,s3]' \
		hypothesis pytest pytest-asyncio pytest-timeout pytest-xdist
	@touch $@
