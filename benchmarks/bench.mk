# The peers are heavy, so they get an environment of their own. Pass flags as in
# `make bench FLAGS="--row 1024 --peer redis"`.
BENCH := .venv-bench
BENCH_PYTHON := $(BENCH)/$(notdir $(BIN))/python

.PHONY: bench
bench: $(BENCH)/installed
	$(BENCH_PYTHON) -m benchmarks.speed $(FLAGS)

$(BENCH)/installed: pyproject.toml benchmarks/speed/requirements.txt
	$(PYTHON) -m venv $(BENCH)
	$(BENCH_PYTHON) -m pip install --quiet --editable .
	-$(BENCH_PYTHON) -m pip install --quiet --requirement benchmarks/speed/requirements.txt
	touch $@
