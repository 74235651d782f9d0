import random
import re
import runpy
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

import qport

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(server, table, monkeypatch):
    """Run an example, seeded, on the test's table. Return what it defines, and what it printed."""
    random.seed(1)
    monkeypatch.setattr(qport, "Agent", partial(qport.Agent, seed=1))

    def run(name, *arguments):
        example = runpy.run_path(str(EXAMPLES / name))
        arguments = [*map(str, arguments), "--table", table]
        result = CliRunner().invoke(example["main"], arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return example, result.output

    return run


def test_the_paddle_learns_to_catch(run, server, table):
    _, output = run("catch.py", "--balls", 400, "--fps", 1_000_000)
    assert int(re.search(r"Caught (\d+) of the last 20", output)[1]) >= 12
    assert [server.select(table, gap).action.name for gap in (-6, 6)] == ["left", "right"]


@pytest.mark.long
def test_later_enemies_get_past_the_light_that_shot_the_first(run, server, table):
    _, output = run("enemies.py")
    arrived = [int(count) for count in re.findall(r"(\d+) reached the tower", output)]
    assert arrived[0] < arrived[-1] >= 75
    assert server.summary(table).episodes == 400


@pytest.mark.long
def test_tic_tac_toe_never_loses_to_a_perfect_player(run, table):
    game, output = run("tic_tac_toe.py")
    assert re.findall(r"As (\w), .* \d+ lost", output) == ["X", "O"]
    moves, winner, side_to_move = game["moves"], game["winner"], game["side_to_move"]
    worths = {}

    def worth(board):
        """For the side to move, under perfect play."""
        if board not in worths:
            ended = -1 if winner(board) else 0
            worths[board] = max((-worth(after) for after in moves(board).values()), default=ended)
        return worths[board]

    def can_lose(board, side):
        if not (legal := moves(board)):
            return winner(board) not in (side, None)
        if side_to_move(board) == side:
            return can_lose(legal[agent.best(board, legal=legal)], side)
        perfect = [after for after in legal.values() if -worth(after) == worth(board)]
        return any(can_lose(after, side) for after in perfect)

    with qport.Agent(table, actions=game["SQUARES"], evaluate=True) as agent:
        assert not any(can_lose(game["EMPTY"], side) for side in "XO")
