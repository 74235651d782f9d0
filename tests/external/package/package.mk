# Installs the committed project as users do, away from the checkout: the whole of it, and the light
# client under the oldest and the newest Python. Name your own two, or micromamba fetches them.
.PHONY: test-package

PYTHONS := $(CURDIR)/$(VENV)/pythons
OLDEST_PYTHON ?= $(PYTHONS)/3.10/bin/python
NEWEST_PYTHON ?= $(PYTHONS)/3.14/bin/python

test-package: $(DEV) $(OLDEST_PYTHON) $(NEWEST_PYTHON)
	OLDEST_PYTHON=$(OLDEST_PYTHON) NEWEST_PYTHON=$(NEWEST_PYTHON) \
		$(BIN)/pytest -q tests/external/package

$(PYTHONS)/%/bin/python:
	micromamba create --yes --quiet --prefix $(PYTHONS)/$* --channel conda-forge python=$*
