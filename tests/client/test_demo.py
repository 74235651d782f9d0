import re

import psutil


def test_the_demo_learns_both_games_and_leaves_no_server_behind(cli):
    before = set(psutil.Process().children())
    output = cli("demo").output
    assert "reaches the goal in 8 steps" in output
    rows = [line for line in output.splitlines() if "no damage" in line]
    expert, raw = ([float(share) for share in re.findall(r"(\S+)%", row)] for row in rows)
    assert expert[-1] > expert[0] + 50
    assert raw[-1] > raw[0] + 60
    left = [" ".join(child.cmdline()) for child in set(psutil.Process().children()) - before]
    # multiprocessing keeps one helper of its own for as long as this process lives.
    assert [command for command in left if "resource_tracker" not in command] == []
