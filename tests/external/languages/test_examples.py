import re
import subprocess

import pytest

from external.languages.driver import ROOT

COMMANDS = {
    "typescript": "node dist/examples/enemies.js",
    "go": "go run ./examples/catch",
    "java": 'java -cp "target/lib/*" examples/Nim.java',
}


@pytest.mark.parametrize("language", COMMANDS)
def test_the_example_game_learns(server, language):
    client, command = ROOT / "clients" / language, COMMANDS[language]
    assert command in (client / "README.md").read_text("utf-8")
    printed = subprocess.check_output(command, shell=True, cwd=client, text=True)
    before, after = map(int, re.findall(r"(\d+)%", printed))
    assert before < 80
    assert after >= 95
