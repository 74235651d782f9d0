.PHONY: test-kills

test-kills: $(DEV)
	QPORT_KILLS=200 $(BIN)/pytest -q -s tests/storage/test_kills.py
