PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-files
	$(BIN)/python examples/demo.py

test: .venv/has-test
	$(BIN)/python -m pytest -q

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
