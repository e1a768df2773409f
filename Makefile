PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
RUN := PYTHONPATH=tests $(BIN)/python
LOCK := $(BIN)/uv pip compile --quiet --no-header --no-annotate --python-version 3.11

# Pods see the source read-only, and would compile it at each start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint unit long bench tools generate catalogue lock

demo: tools  ## Serve a real model on a local cluster
	@$(RUN) -m cluster.demo

test: lint tools  ## Lint, types and all tests
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

unit: $(READY)  ## The tests that need no cluster
	$(BIN)/pytest --numprocesses 2 tests/unit

long: tools  ## The fault campaigns at full length
	$(BIN)/pytest --long -m campaign --timeout 0 -s

bench: tools
	$(RUN) -m bench.commands
	$(RUN) -m bench.download
	$(RUN) -m bench.time_to_ready

tools: $(READY)
	@$(BIN)/python -m compileall -q operator tests/standin
	@$(RUN) -m cluster.tools

generate: $(READY)  ## Write the files that follow from the models
	$(BIN)/python scripts/generate.py

catalogue: $(READY)  ## Add flags: make catalogue ENGINE=vllm VERSION=0.27.1
	$(BIN)/python scripts/flag_catalogue.py $(ENGINE) $(VERSION)

lock: $(READY)
	$(LOCK) --universal pyproject.toml -o requirements/runtime.txt
	$(LOCK) --universal pyproject.toml --group dev -c requirements/runtime.txt -o requirements/dev.txt
	echo sglang==0.5.16 | $(LOCK) --prerelease allow - -o requirements/sglang.txt

$(READY): pyproject.toml requirements/dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo 'This needs Python 3.11 or later. Install it, and set PYTHON to it.' >&2; exit 1; }
	@$(PYTHON) -m venv $(VENV) \
		|| { echo "This needs Python's venv module. On Debian, install python3-venv." >&2; exit 1; }
	$(BIN)/python -m pip install --quiet --constraint requirements/dev.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV) -r requirements/dev.txt -e .
	@touch $@
