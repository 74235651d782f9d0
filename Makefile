PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLED := $(VENV)/installed
DEV := $(VENV)/installed-dev

.PHONY: demo test lint format protos

demo: $(INSTALLED)
	$(BIN)/qport demo

test: $(DEV)
	$(BIN)/pytest -q -n 3 --dist worksteal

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

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(DEV): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

# Targets that need more than Python live beside what they run.
include $(wildcard benchmarks/*.mk tests/*/*/*.mk)
