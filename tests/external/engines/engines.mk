# The Godot and C# clients. .ci/install-engines installs what these targets need.
.PHONY: test-engines bench-engines

test-engines: $(DEV)
	$(BIN)/pytest -q tests/external/engines

bench-engines: $(DEV)
	$(BIN)/python tests/external/engines/programs.py
	$(BIN)/python -m benchmarks.speed.engines
