# Each target sets up what it needs, so all of them work in a fresh clone.
# Any Python. It only installs uv, which finds or downloads the one in .python-version.
PYTHON ?= python3
# The release that the tests run on and the images hold.
TORCH ?= torch==2.16.0
# Its build: cpu, or one for CUDA such as cu130. `auto` takes the CPU's unless it finds a GPU's driver.
TORCH_BACKEND ?= auto
# More arguments for the target's command, as in: make serve ARGS="--port 8080"
ARGS ?=
# For `up`: gpu, monitoring, or both with a comma between.
PROFILES ?=
# For `images`.
REGISTRY ?= $(error Name yours, as in: make images REGISTRY=registry.example.com)
TAG ?= 0.2.0
IMAGES ?= slim cpu

BIN := .venv/bin
UV := .venv-uv/bin/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --editable .
SECRET := $$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')

.PHONY: serve test test-slow test-all check-images lint arguments pins loadtest up down images

serve: .venv/.service
	$(BIN)/timeomni serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -m "not slow and not vllm and not images" $(ARGS)

test-slow: .venv/.dev
	$(BIN)/pytest -m "slow or vllm" $(ARGS)

test-all: .venv/.dev
	$(BIN)/pytest -m "not images" $(ARGS)

check-images: .venv/.dev
	.ci/install-base-image
	$(BIN)/pytest -m images tests/deploy $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

arguments: .venv/.dev
	$(BIN)/python -m scripts.write_arguments

# Pins any new dependency, and keeps the other pins unless ARGS is --upgrade.
pins: | $(UV)
	echo "$(TORCH)" | $(UV) pip compile pyproject.toml --constraints - --python-version $$(cat .python-version) \
		--python-platform linux --quiet --no-annotate --custom-compile-command "make pins" --output-file constraints.txt $(ARGS)

loadtest: .venv/.dev
	$(BIN)/python -m loadtest $(ARGS)

up: .env
	COMPOSE_PROFILES=$(PROFILES) WITH_GPU=$(findstring gpu,$(PROFILES)) docker compose up --build --detach $(ARGS)

down: .env
	docker compose --profile "*" down $(ARGS)

images:
	set -e; for image in $(IMAGES); do docker build --push --target $$image --tag $(REGISTRY)/timeomni-$$image:$(TAG) .; done

.env:
	@umask 077; printf '%s\n' TIMEOMNI_API_KEYS=default:$(SECRET) REDIS_PASSWORD=$(SECRET) GRAFANA_PASSWORD=$(SECRET) > $@
	@echo "Wrote fresh secrets to $@"

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv

# A new environment, with the build that suits the machine, else the default one, which on Linux brings 2.7 GB of CUDA.
.venv/.torch: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv
	$(UV) pip install --python $(BIN)/python --torch-backend $(TORCH_BACKEND) "$(TORCH)" \
		|| $(UV) pip install --python $(BIN)/python "$(TORCH)"
	touch $@

.venv/.service: pyproject.toml .venv/.torch
	$(INSTALL)
	$(BIN)/python -m compileall -q service
	touch $@

.venv/.dev: .venv/.service
	$(INSTALL) --group dev
	touch $@
