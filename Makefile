PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-torch lint docs

demo: .venv/has-files
	@echo "Simulated data: 400 customers."
	$(BIN)/pyglm fit examples/simulated_ads.csv "Purchased ~ Age" --family binomial

test: .venv/has-test
	$(BIN)/python -m pytest -q

# The GPU path, on PyTorch's CPU device, and on a GPU too if there is one.
test-torch: .venv/has-test .venv/has-gpu
	$(BIN)/python -m pytest -q tests/sources/test_device.py

docs: .venv/has-dev
	$(BIN)/mkdocs build --strict

lint: .venv/has-test .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each installed extra.
.venv/has-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
