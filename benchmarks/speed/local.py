"""How long a local choice takes, and steps a second: python -m benchmarks.speed.local

Every run starts on a new table. Steps are counted at the server, and the clock stops once all are
stored. `make bench` has the comparison with Redis.
"""

import time
import uuid
from collections.abc import Callable
from typing import Any

import click
import numpy as np

import qport
from benchmarks.common.delay_proxy import delayed
from qport.rpc.private_server import private_server

FLAT_OUT_STEPS, FRAMES, FPS = 200_000, 240, 60
_EDGES = np.linspace(-2, 2, 9).tolist()
# Each game's features, its number of actions, and how it makes an observation from four numbers.
GAMES: dict[str, tuple[dict[str, Any], int, Callable[[list[float]], Any]]] = {
    "1 count, 2 actions": ({"cell": 9}, 2, lambda x: int(abs(x[0]) * 1e3) % 9),
    "4 bins, 8 actions": (
        dict.fromkeys("abcd", _EDGES),
        8,
        lambda x: dict(zip("abcd", x, strict=True)),
    ),
    "keys, 32 actions": ({}, 32, lambda x: f"{x[0]:.1f} {x[1]:.1f}"),
}


def time_choices(server: str, game: str, steps_a_frame: int | None) -> str:
    features, actions, observe = GAMES[game]
    steps = FRAMES * steps_a_frame if steps_a_frame else FLAT_OUT_STEPS
    numbers = np.random.default_rng(0).normal(size=(steps, 4)).tolist()
    script = [(observe(x), x[3]) for x in numbers]
    names, seconds, clock = list(map(str, range(actions))), [], time.perf_counter
    options: dict[str, Any] = {"features": features, "actions": names, "server": server}
    table = uuid.uuid4().hex
    with qport.Agent(table, local=True, **options) as agent:
        began = clock()
        for step, (observation, reward) in enumerate(script):
            frame, enemy = divmod(step, steps_a_frame or 1)
            if steps_a_frame and not enemy:
                time.sleep(max(0.0, began + frame / FPS - clock()))
            asked = clock()
            agent.act(observation, reward, game=enemy)
            seconds.append(clock() - asked)
    elapsed = clock() - began
    with qport.Agent(table, **options) as agent:
        rate = agent.transitions / elapsed
    median, p99, longest = np.percentile(seconds, [50, 99, 100]) * 1e6
    return f"{median:>10.1f}{p99:>10.1f}{longest:>12,.0f}{rate:>12,.0f}"


@click.command(help=__doc__)
def main() -> None:
    paces = {"flat out": None, f"{FPS} fps": 1, f"100 at {FPS} fps": 100}
    heads = f"{'median us':>10}{'99% us':>10}{'longest us':>12}{'steps/s':>12}"
    click.echo(f"{'game':<20}{'pace':<16}{'round trip':<11}{heads}")
    with private_server() as server:
        for round_trip in (0, 50):
            with delayed(server, round_trip / 1000) as through:
                for game in GAMES:
                    for pace, steps_a_frame in paces.items():
                        figures = time_choices(through, game, steps_a_frame)
                        click.echo(f"{game:<20}{pace:<16}{f'+{round_trip} ms':<11}{figures}")


if __name__ == "__main__":
    main()
