PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# Each worker takes a run of neighbouring tests, so that few of them start the same servers.
PYTEST := $(BIN)/pytest --dist worksteal
WORKERS ?= auto
# Tests with real servers spend much of their time waiting, so three share two cores well.
CLUSTER_WORKERS ?= 3
# For `make bench`, as in TRACES="--philly jobs.csv".
TRACES ?=
# `make tools` puts the servers that tests run against here, where the tests find them.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test test-sweeps test-cluster test-full bench lint format tools pins screenshot

demo: .venv/installed
	$(BIN)/vcweb demo

test: .venv/installed-dev
	$(PYTEST) -n $(WORKERS) -m "not slow" tests/core tests/service

test-sweeps: .venv/installed-dev
	$(PYTEST) -n $(WORKERS) --hypothesis-profile=ci -m "hypothesis and not slow" tests/core tests/service

test-cluster: .venv/installed-dev
	$(PYTEST) -n $(CLUSTER_WORKERS) -m "not slow" tests/end_to_end tests/production

test-full: .venv/installed-dev
	$(PYTEST) -n $(CLUSTER_WORKERS) --hypothesis-profile=full

bench: .venv/installed-dev tools
	$(BIN)/python -m benchmarks $(TRACES)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

tools: .tools/bin/helm

screenshot: .venv/installed-dev
	$(BIN)/python -m tests.support.screenshot docs

pins:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/python -m pip install --quiet '.[dev]'
	build/pins/bin/python -m pip freeze --exclude vcweb > constraints.txt

.tools/bin/helm:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools --channel conda-forge \
		kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 openssl \
		postgresql=17.10 redis-server=8.8.0 docker-compose=5.5.1 kubernetes-helm=4.2.0

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("vcweb needs Python 3.11 or later; try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	$(BIN)/python -m compileall -q scheduler_core vcweb
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@
