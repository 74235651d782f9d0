.PHONY: bench-hunt

# The tables and the chart of docs/hunt.md.
bench-hunt: $(INSTALLED)
	$(BIN)/python benchmarks/hunt_speed.py
	$(BIN)/python benchmarks/hunt_report.py
	$(BIN)/python benchmarks/hunt.py
