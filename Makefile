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

# RUNTIME=latest, or any other npm tag or version of Claude Code, takes the place of the newest that was tested.
drill: .venv/installed
ifdef RUNTIME
	version=$$(npm view '@anthropic-ai/claude-code@$(RUNTIME)' version) && test -n "$$version" && \
	echo "Claude Code $$version" && RESCUE_RUNTIME=$$version $(BIN)/pytest -m drill -n 3
else
	$(BIN)/pytest -m drill -n 3
endif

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
