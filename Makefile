PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test drill lint bench fixtures

demo: .venv/installed
	@$(BIN)/rescue demo

test: .venv/installed
	$(BIN)/pytest -n auto

drill: .venv/installed
	$(BIN)/pytest -m drill -v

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
