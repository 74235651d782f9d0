import os
import subprocess
import sys


def test_a_console_that_lacks_a_letter_still_gets_the_rest(server, table):
    server.open(table, actions=["左", "café"])
    done = subprocess.run(
        [sys.executable, "-m", "qport", "show", table],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert "?, café" in done.stdout.decode("cp1252")
