PYTHON ?= python3
BIN = .venv/bin

WINE ?= $(or $(TMPDIR),/tmp)/rescue-wine
# What needs no POSIX shell, and so can run on Windows
ON_WINDOWS = -m "" tests/windows tests/finish/test_decide.py tests/finish/test_simulated_nights.py

.PHONY: demo test drill windows lint bench fixtures

demo: .venv/installed
	@$(BIN)/rescue demo

test: .venv/installed
	$(BIN)/pytest -n auto

drill: .venv/installed
	$(BIN)/pytest -m drill -n 3

windows:
	tests/windows/setup.sh $(WINE)
	tests/windows/run.sh $(WINE) $(ON_WINDOWS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed
	$(BIN)/python -m bench

fixtures: .venv/installed
	$(BIN)/python -m tests.drill.record

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
