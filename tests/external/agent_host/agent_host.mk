# Malmo's own AgentHost needs Python 3.10. Set PYTHON310 to name one.
.PHONY: test-agent-host

PYTHON310 ?= $(shell .ci/install-agent-host)
AGENT_HOST := .venv-agent-host

test-agent-host: $(DEV) $(AGENT_HOST)/installed
	AGENT_HOST_PYTHON=$(CURDIR)/$(AGENT_HOST)/bin/python $(BIN)/pytest -q tests/external/agent_host

$(AGENT_HOST)/installed: tests/external/agent_host/requirements.txt
	$(PYTHON310) -m venv $(AGENT_HOST)
	$(AGENT_HOST)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
