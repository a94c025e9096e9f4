# Each target sets up what it needs in .venv, so all of them work in a fresh clone.
PYTHON ?= python3
# The release that the tests run on. It is installed first and by pip, so pip's settings choose its CPU or CUDA build.
TORCH ?= torch==2.13.0
# More arguments for the target's command, as in: make serve ARGS="--port 8080"
ARGS ?=

BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable .
# Where .ci/install-tools puts the programs that check the deployment files.
export PATH := $(PATH):$(CURDIR)/.venv-tools/bin

.PHONY: serve test test-slow test-all lint

serve: .venv/.service
	$(BIN)/timeomni serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -m "not slow and not vllm" $(ARGS)

test-slow: .venv/.dev
	$(BIN)/pytest -m "slow or vllm" $(ARGS)

test-all: .venv/.dev
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile "$(TORCH)" uv

.venv/.service: pyproject.toml | $(BIN)/uv
	$(INSTALL)
	$(BIN)/python -m compileall -q service
	touch $@

.venv/.dev: .venv/.service
	$(INSTALL) --group dev
	touch $@
