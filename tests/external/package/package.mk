# Installs the committed project as users do, away from the checkout, and runs the demo from there.
.PHONY: test-package

test-package: $(DEV)
	$(BIN)/pytest -q tests/external/package/test_installs.py
