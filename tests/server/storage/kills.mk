.PHONY: test-kills

test-kills: $(DEV)
	QPORT_KILLS=200 $(BIN)/pytest -q -s tests/server/storage/test_kills.py
