PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
RUN := PYTHONPATH=tests $(BIN)/python
PROGRAMS = $(shell $(RUN) -c 'from cluster import tools; print(tools.programs())')/bin
KIND = $(PROGRAMS)/kind
KIND_CONFIG := $(CURDIR)/$(VENV)/kind.kubeconfig
IMAGE := modelrecipe:$(shell sed -n 's/^appVersion: //p' charts/modelrecipe/Chart.yaml)
STAND_INS := standin:1 lmsysorg/sglang:v0.5.16 lmsysorg/sglang:v1.0.1 \
	$(addprefix vllm/vllm-openai,:v0.23.0 :v0.26.0 :v0.27.1 :v0.36.0 -xpu:v0.27.1)
LOCK := $(BIN)/uv pip compile --quiet --no-header --no-annotate --python-version 3.11

# Pods see the source read-only, and would compile it at each start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint unit long bench tools kind test-kind generate catalogue lock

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

long: tools  ## The campaigns at full length
	$(BIN)/pytest --long -m campaign --timeout 0 -s

bench: tools
	$(RUN) -m bench.commands
	$(RUN) -m bench.download
	$(RUN) -m bench.time_to_ready
	$(RUN) -m bench.takeover
	$(RUN) -m bench.scale
	$(RUN) -m bench.tuning
	$(RUN) -m bench.routing

tools: $(READY)
	@$(BIN)/python -m compileall -q operator tests/standin
	@$(RUN) -m cluster.tools

kind: $(READY)  ## A kind cluster with the chart installed. Needs Docker.
	@command -v docker >/dev/null || { echo 'kind needs Docker. Install it.' >&2; exit 1; }
	docker build --tag $(IMAGE) --tag modelrecipe:next .
	$(KIND) get clusters | grep -qx modelrecipe \
		|| $(KIND) create cluster --config kind-config.yaml --kubeconfig $(KIND_CONFIG)
	$(KIND) load docker-image --name modelrecipe $(IMAGE) modelrecipe:next
	$(PROGRAMS)/helm upgrade --install modelrecipe charts/modelrecipe --kubeconfig $(KIND_CONFIG) \
		--namespace modelrecipe-system --create-namespace --wait
	@echo 'export KUBECONFIG=$(KIND_CONFIG)'

test-kind: kind  ## The end-to-end tests there
	docker build $(addprefix --tag ,$(STAND_INS)) tests/standin
	$(KIND) load docker-image --name modelrecipe $(STAND_INS)
	E2E_KUBECONFIG=$(KIND_CONFIG) E2E_MIRROR_HOST=$$(docker inspect modelrecipe-control-plane \
		--format '{{.NetworkSettings.Networks.kind.Gateway}}') $(BIN)/pytest tests/e2e

generate: $(READY)  ## Write the files that follow from the models and the chart
	$(BIN)/python scripts/generate.py $(PROGRAMS)/helm

catalogue: $(READY)  ## Add flags: make catalogue ENGINE=vllm VERSION=0.27.1
	$(BIN)/python scripts/flag_catalogue.py $(ENGINE) $(VERSION)

lock: $(READY)
	$(LOCK) --universal pyproject.toml -o requirements/runtime.txt
	$(LOCK) --universal pyproject.toml --group dev -c requirements/runtime.txt -o requirements/dev.txt
	echo sglang==0.5.16 | $(LOCK) --prerelease allow - -o requirements/sglang.txt
	echo aiperf==0.12.0 | $(LOCK) - -o requirements/aiperf.txt
	echo vllm-router==0.1.17 | $(LOCK) - -o requirements/routers.txt

$(READY): pyproject.toml requirements/dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo 'This needs Python 3.11 or later. Install it, and set PYTHON to it.' >&2; exit 1; }
	@$(PYTHON) -m venv $(VENV) \
		|| { echo "This needs Python's venv module. On Debian, install python3-venv." >&2; exit 1; }
	$(BIN)/python -m pip install --quiet --constraint requirements/dev.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV) -r requirements/dev.txt -e .
	@touch $@
