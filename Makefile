# Every target sets up what it needs. PYTHON chooses the interpreter; ARGS goes to the demo, tests or benchmarks.
PYTHON ?= $(shell for python in python3 python3.15; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null && echo $$python && break; done)
PORT ?= 9092
FAULTS ?= 200
JOBS ?= 3
BIN := .venv/bin
BASELINES := .cache/baselines
EXAMPLES := .cache/examples
INSTALL := -m pip install --quiet --disable-pip-version-check
NEW_VENV = $(or $(PYTHON),$(error driftwire needs Python 3.15 or later; name one with PYTHON=/path/to/python)) -m venv

# The development install leaves bytecode to the first import. Without that cache, every process would compile its libraries.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test suite compile kernels lint faults kafka bench dashboards examples

help:
	@sed -n 's/^\([a-z]*\):.*## /make \1|/p' Makefile | awk -F'|' '{ printf "%-16s %s\n", $$1, $$2 }'

demo: .venv/.runtime ## run the whole pipeline on generated streams
	@exec $(BIN)/driftwire demo $(ARGS)

test: suite $(if $(ARGS),,kernels) ## run the tests, on real Kafka and PostgreSQL where the machine has them

suite: .venv/.dev $(if $(ARGS),,compile)
	$(BIN)/pytest $(or $(ARGS),--numprocesses $(JOBS) --dist loadscope --no-loadscope-reorder)

compile: .venv/.dev
	$(BIN)/python -m compileall -q agents models driftwire
	$(BIN)/driftwire compile

kernels: .venv/.dev ## run the kernels' unit tests and the recorded replays, with bounds checks
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(or $(ARGS),tests/kernels tests/compatibility/test_replay_results.py)

lint: .venv/.dev ## check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd .typing && "$(CURDIR)/$(BIN)/lint-imports" ../pyproject.toml # where the packages are nested as when installed

faults: .venv/.dev ## run the long fault test (FAULTS=200)
	DRIFTWIRE_TEST_FAULTS=$(FAULTS) $(BIN)/pytest tests/end_to_end/test_faults.py $(ARGS)

kafka: | $(BIN)/pip ## run a throw-away Apache Kafka on loopback (PORT=9092)
	@exec $(BIN)/python -m tests.services.kafka $(PORT)

bench: .venv/.dev $(BASELINES)/.installed ## run the speed benchmarks beside their baselines (ARGS=--help)
	@exec $(BIN)/python -m benchmarks.speed $(ARGS)

dashboards: .venv/.dev ## write the Grafana dashboards' JSON from their Python source
	$(BIN)/python -m deploy.dashboards

examples: .venv/.dev $(EXAMPLES)/.installed ## follow the README with a real Hugging Face model (installs 6 GB)
	$(BIN)/pytest -m real_model tests/end_to_end/test_readme.py

$(EXAMPLES)/.installed: examples/requirements.txt
	$(NEW_VENV) $(EXAMPLES)
	$(EXAMPLES)/bin/python $(INSTALL) --no-compile --no-cache-dir --requirement $<
	@touch $@

$(BIN)/pip:
	$(NEW_VENV) .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing driftwire into .venv"
	@$(BIN)/python $(INSTALL) --constraint constraints.txt --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing driftwire and its development tools into .venv"
	@$(BIN)/python $(INSTALL) --no-compile --constraint constraints.txt --editable '.[dev]'
	@touch .venv/.runtime $@

# The baselines get their own environment, so that their version limits do not bind driftwire.
# Quix's RocksDB binding has no build for Python 3.15.
$(BASELINES)/.installed: benchmarks/speed/baselines/requirements.txt
	python3.14 -m venv $(BASELINES)
	$(BASELINES)/bin/python $(INSTALL) --requirement $<
	@touch $@
