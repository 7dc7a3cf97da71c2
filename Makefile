PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Two processes, since one leaves a core idle while it waits for a service. A file's tests share
# their services, so they stay together.
PYTEST := $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder --durations 15

.PHONY: setup demo lint test test-system test-compose corpus bench bench-kernels bench-edits
.PHONY: test-upgrade lock mutations interface stored-home

setup: $(READY)

# Debian's and Ubuntu's Python may lack ensurepip; the system's pip can then fill the venv.
$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'cukiln needs Python 3.11 or later: run make PYTHON=python3.11'; exit 1; }
	@echo 'Installing Python packages into .venv; this happens once, and takes about a minute.'
	$(PYTHON) -m venv .venv || $(PYTHON) -m pip --python $(BIN)/python install -q pip
	$(BIN)/python -m pip install -q --require-hashes -r requirements.lock
	$(BIN)/python -m pip install -q --no-deps --no-build-isolation -e .
	$(BIN)/python -m compileall -q service workers
	touch $@

demo: $(READY)
	$(BIN)/cukiln build --recipe attention --arch 80,90a --flag STORE_P=on,off

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: $(READY)
	$(PYTEST) -m 'not system'

test-system: $(READY)
	$(PYTEST) -m system

# make corpus OPTIONS=--quick, or OPTIONS=NAME for one project
corpus: $(READY)
	$(BIN)/python -m benchmarks.corpus $(OPTIONS)

# make bench OPTIONS='--fmha TREE --kernels FILE' EDIT_OPTIONS='--cores 16,2'
# One after the other even under -j, since each needs the machine to itself.
bench: bench-kernels
	$(MAKE) bench-edits

bench-kernels: $(READY)
	$(BIN)/python -m benchmarks.peers $(OPTIONS)

# Five whole builds of llama.cpp, which take about 20 minutes each on 2 cores.
bench-edits: $(READY)
	$(BIN)/python -m benchmarks.edits $(EDIT_OPTIONS)

# The real compose.yaml, on images that are built from Debian's packages. Needs root.
test-compose: $(READY)
	docker/stand-ins/build.sh
	$(BIN)/pytest tests/ops/compose_run.py

# Release 0.1.0's own CLI, local service and farm, beside today's. Needs git's history.
test-upgrade: $(READY)
	$(PYTEST) tests/releases/old_client_run.py tests/releases/old_farm_run.py

# The whole mutation test, on each bundled lock or on LOCKS=cuda-12.4,cuda-13.2. Commit what it writes.
mutations: $(READY)
	MUTATIONS=$(or $(LOCKS),all) $(BIN)/pytest -s tests/worker/compile/test_mutations.py -k every_pair

interface: $(READY)
	PYTHONPATH=tests $(BIN)/python -m releases.interface

stored-home: $(READY)
	PYTHONPATH=tests $(BIN)/python -m releases.stored_home

lock:
	uv pip compile -q --extra dev --generate-hashes --no-header --no-annotate \
		--python-version 3.11 pyproject.toml -o requirements.lock
