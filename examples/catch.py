"""A real-time game with its own loop: a paddle learns to catch a falling ball while you watch.

    qport-server    # in another terminal
    python examples/catch.py

It acts locally, so no frame waits for the network. Stop the server for a while: the game plays
on, and catches up on its lessons when the server is back.
"""

import random
import time
from collections import deque
from dataclasses import dataclass, field

import click
from rich.live import Live
from rich.panel import Panel

import qport

WIDTH, HEIGHT, REACH = 32, 12, 2.5
# In cells a frame.
FALL, SLIDE = 0.25, {"left": -0.75, "stay": 0.0, "right": 0.75}
# One frame changes too little to learn from, so an action is held for several.
FRAMES_A_DECISION = 4
FEATURES = {"gap": [-9.0, -4.5, -1.5, 1.5, 4.5, 9.0]}


@dataclass
class Court:
    paddle: float = WIDTH / 2
    ball_x: float = field(default_factory=lambda: random.uniform(0, WIDTH - 1))
    ball_y: float = 0.0

    @property
    def gap(self) -> float:
        """Where the ball is from the paddle: all that matters, and one number instead of two."""
        return self.ball_x - self.paddle

    def move(self, action: str) -> None:
        self.paddle = min(max(self.paddle + SLIDE[action], 0), WIDTH - 1)
        self.ball_y += FALL

    def draw(self, title: str) -> Panel:
        rows = [""] * HEIGHT
        rows[int(self.ball_y)] = " " * round(self.ball_x) + "o"
        rows.append("".join("=" if abs(x - self.paddle) <= REACH else " " for x in range(WIDTH)))
        return Panel("\n".join(rows), title=title, width=WIDTH + 4)


@click.command(help=__doc__)
@click.option("--balls", default=60, show_default=True)
@click.option("--fps", default=60, show_default=True, type=click.IntRange(1))
@click.option("--table", default="catch", show_default=True)
def main(balls: int, fps: int, table: str) -> None:
    court, catches = Court(), deque[bool](maxlen=20)
    score = "Caught none yet"
    with (
        qport.Agent(
            table,
            features=FEATURES,
            actions=list(SLIDE),
            local=True,
            learner="planner",
            discount=0.8,
        ) as agent,
        Live(get_renderable=lambda: court.draw(score), refresh_per_second=30, transient=True),
    ):
        due = time.monotonic()
        for _ in range(balls):
            for frame in range(int((HEIGHT - 1) / FALL)):
                if frame % FRAMES_A_DECISION == 0:
                    # The reward is for the last action: it pays for being under the ball.
                    action = agent.act({"gap": court.gap}, reward=-abs(court.gap) / WIDTH)
                court.move(action)
                due += 1 / fps
                time.sleep(max(0.0, due - time.monotonic()))
            catches.append(abs(court.gap) <= REACH)
            # Nothing in the features tells when the ball lands, so to the agent this is a cut.
            agent.truncate(
                {"gap": court.gap}, reward=-abs(court.gap) / WIDTH, figures={"caught": catches[-1]}
            )
            court = Court(court.paddle)
            score = f"Caught {sum(catches)} of the last {len(catches)}"
    click.echo(f"{score}.")


if __name__ == "__main__":
    main()
