PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-torch test-floors fuzz lint docs

demo: .venv/has-files
	@echo "Simulated data: 400 customers."
	$(BIN)/pyglm fit examples/simulated_ads.csv "Purchased ~ Age" --family binomial

test: .venv/has-test
	.ci/with-postgres $(BIN)/python -m pytest -q -n auto

# The GPU path, on PyTorch's CPU device, and on a GPU too if there is one.
test-torch: .venv/has-test .venv/has-gpu
	$(BIN)/python -m pytest -q tests/backends/test_device.py

# The oldest releases that setup.cfg allows, in an environment of their own.
test-floors: .venv/has-dev
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python .venv/floors
	$(BIN)/uv pip install -q --python .venv/floors --resolution lowest-direct -e ".[test]"
	.ci/with-postgres .venv/floors/bin/python -m pytest -q -n auto

# Generated problems and their tables, from fresh seeds.
fuzz: .venv/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.estimation.harsh $(or $(SEEDS),1000)

docs: .venv/has-dev
	$(BIN)/mkdocs build --strict

lint: .venv/has-test .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each installed extra.
.venv/has-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
