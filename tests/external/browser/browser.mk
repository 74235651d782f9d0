# The dashboard and the browser games, in the Chromium or Chrome on PATH. .ci/install-browser installs one.
.PHONY: test-browser

test-browser: $(DEV)
	$(BIN)/pytest -q tests/external/browser
