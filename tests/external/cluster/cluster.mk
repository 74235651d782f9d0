# Needs Linux, root, and Debian's iproute2, vde-switch and vde-wirefilter.
.PHONY: test-cluster
test-cluster: .venv-ray/installed
	.venv-ray/bin/pytest -q tests/external/cluster/test_cluster.py

.venv-ray/installed: pyproject.toml
	$(PYTHON) -m venv .venv-ray
	.venv-ray/bin/python -m pip install --quiet --editable ".[dev,ray]"
	touch $@
