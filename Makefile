PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLED := $(VENV)/installed
DEV := $(VENV)/installed-dev
CHECK_VERSION := import sys; sys.version_info >= (3, 11) or sys.exit('qport needs Python 3.11 or \
newer, and this is %d.%d. Name another, as in: make PYTHON=python3.12' % sys.version_info[:2])

.PHONY: demo test test-long lint format protos

demo: $(INSTALLED)
	$(BIN)/qport demo

test: $(DEV)
	$(BIN)/pytest -q -n 3 --dist worksteal -m "not long"

test-long: $(DEV)
	$(BIN)/pytest -q -n 2 --dist worksteal -m long

lint: $(DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python protos/generate.py --check

format: $(DEV)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

protos: $(DEV)
	$(BIN)/python protos/generate.py

# An environment that is too old, or was left half made, is made again.
$(INSTALLED): pyproject.toml
	@$(BIN)/python -c "$(CHECK_VERSION); import pip" 2>/dev/null || \
		{ $(PYTHON) -c "$(CHECK_VERSION)" && $(PYTHON) -m venv --clear $(VENV); }
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(DEV): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

# Targets that need more than Python live beside what they run.
include $(wildcard benchmarks/*.mk tests/*/*/*.mk)
