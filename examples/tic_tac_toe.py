"""Tic-tac-toe learned by self-play, then tested against every line that an opponent can play.

    qport-server    # in another terminal
    python examples/tic_tac_toe.py

It shows states named by keys, legal moves, and two sides that share one table. Each side is a game
of its own: its step runs from its move to its next turn, so the other side's reply is part of it.
"""

from functools import cache

import click

import qport

SQUARES = ["a1", "b1", "c1", "a2", "b2", "c2", "a3", "b3", "c3"]
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
EMPTY = "........."
# An exploring opponent often misses its win. A loss must cost enough that no gamble on that pays.
WIN, DRAW, LOSS = 1.0, 0.0, -10.0


def side_to_move(board: str) -> str:
    return "X" if board.count(".") % 2 else "O"


@cache
def moves(board: str) -> dict[str, str]:
    """Return the board that each legal move leads to. A finished game has none."""
    if winner(board):
        return {}
    return {
        square: board[:at] + side_to_move(board) + board[at + 1 :]
        for at, square in enumerate(SQUARES)
        if board[at] == "."
    }


@cache
def winner(board: str) -> str | None:
    return next((board[a] for a, b, c in LINES if "." != board[a] == board[b] == board[c]), None)


def play_itself(agent: qport.Agent) -> None:
    board = EMPTY
    while legal := moves(board):
        board = legal[agent.act(board, legal=legal, game=side_to_move(board))]
    # Both sides hear how it ended, also the one that did not make the last move.
    for side in "XO":
        agent.end({side: WIN, None: DRAW}.get(winner(board), LOSS), game=side)


def endings(agent: qport.Agent, side: str) -> set[str]:
    """Return every final board that the table can reach as this side, whatever the other does."""

    @cache
    def reachable(board: str) -> set[str]:
        legal = moves(board)
        if legal and side_to_move(board) == side:
            values = agent.values(board)
            best = max(values[square] for square in legal)
            legal = {square: after for square, after in legal.items() if values[square] == best}
        return {end for after in legal.values() for end in reachable(after)} or {board}

    return reachable(EMPTY)


@click.command(help=__doc__)
@click.option("--games", default=40_000, show_default=True)
@click.option("--table", default="tic-tac-toe", show_default=True)
def main(games: int, table: str) -> None:
    with qport.Agent(table, actions=SQUARES, local=True, learner="planner", epsilon=0.3) as agent:
        for _ in range(games):
            play_itself(agent)
    with qport.Agent(table, actions=SQUARES, evaluate=True) as agent:
        for side, other in ("XO", "OX"):
            winners = [winner(board) for board in endings(agent, side)]
            won, drawn, lost = map(winners.count, (side, None, other))
            click.echo(f"As {side}, the possible endings: {won} won, {drawn} drawn, {lost} lost.")


if __name__ == "__main__":
    main()
