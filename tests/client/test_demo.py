import re

import psutil


def test_the_demo_learns_both_games_and_leaves_no_server_behind(cli):
    before = set(psutil.Process().children())
    output = cli("demo").output
    assert "reaches the goal in 8 steps" in output
    untrained, trained = map(float, re.search(r"no damage +(\S+)% +(\S+)%", output).groups())
    assert trained > untrained + 50
    left = [" ".join(child.cmdline()) for child in set(psutil.Process().children()) - before]
    # multiprocessing keeps one helper of its own for as long as this process lives.
    assert [command for command in left if "resource_tracker" not in command] == []
