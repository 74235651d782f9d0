"""Times each kind of table and call, small and large, and a small game beside a busy table."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import click
import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import VectorEnv

import qport
from benchmarks.scale.big_table import fill
from qport.players.teacher import Teacher
from qport.rpc.private_server import server_on
from qport.rpc.session import Session, SessionConfig
from qport_api.settings import ALGORITHMS

ACTIONS = ["a", "b", "c", "d"]
FEATURES: dict[str, dict[str, Any]] = {
    "counted": {"x": 100, "y": 100},
    "binned": {"x": list(range(1, 100)), "y": list(range(1, 100))},
    "masked": {"x": 100, "y": 100},
    "keyed": {},
    "million": {"x": 1000, "y": 1000},
}
SECONDS = 1.0


class Wander(VectorEnv[Any, Any, Any]):
    """Games that jump about at random, from prepared steps that cost the client next to nothing."""

    def __init__(self, kind: str, games: int) -> None:
        self.num_envs, self.single_action_space = games, Discrete(len(ACTIONS))
        rng, turns = np.random.default_rng(1), max(8, min(2_000, 2**21 // games))
        places = rng.integers(1000 if kind == "million" else 100, size=(turns, games, 2))
        self.seen: Any = places + rng.random(places.shape) * (kind == "binned")
        if kind == "keyed":
            keys = np.array([f"{x},{y}" for x in range(100) for y in range(100)], object)
            self.seen = keys[100 * places[..., 0] + places[..., 1]]
        self.rewards, self.never = rng.random((turns, games)), np.zeros(games, bool)
        mask = {"action_mask": np.tile([True, False, True, True], (games, 1))}
        self.info, self.turn = mask if kind == "masked" else {}, 0

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        return self.seen[0], self.info

    def step(self, actions: Any) -> Any:
        self.turn = (self.turn + 1) % len(self.seen)
        return self.seen[self.turn], self.rewards[self.turn], self.never, self.never, self.info


def rate(play: Callable[[int], object], steps: int) -> float:
    """Return steps a second, from the first of ever longer runs that takes long enough."""
    while True:
        began = time.perf_counter()
        play(steps)
        if (seconds := time.perf_counter() - began) > SECONDS:
            return steps / seconds
        steps = int(steps * min(8, 1.5 * SECONDS / seconds))


def wander(kind: str, games: int, learner: str = "q-learning", table: str = "") -> float:
    env, table = Wander(kind, games), table or f"{kind}-{games}-{learner}"
    shape: dict[str, Any] = {"features": FEATURES[kind], "actions": ACTIONS, "learner": learner}
    if games > 1:
        return rate(lambda steps: qport.train(env, table, steps=steps, **shape), 4 * games)
    legal = ["a", "c", "d"] if kind == "masked" else None
    seen = env.seen[:, 0].tolist()
    with qport.Agent(table, **shape) as agent:
        return rate(
            lambda n: [agent.act(seen[i % 2000], i % 7, legal=legal) for i in range(n)], 500
        )


def tables() -> None:
    click.echo(f"{'steps a second':28}{'1 game':>12}{'1,024 games':>14}{'16,384 games':>14}")
    rows = [(kind, "q-learning") for kind in FEATURES]
    for kind, learner in rows + [("counted", name) for name in ALGORITHMS if name != "q-learning"]:
        one, many, most = (wander(kind, games, learner) for games in (1, 1_024, 16_384))
        click.echo(f"{f'{learner}, {kind}':28}{one:12,.0f}{many:14,.0f}{most:14,.0f}")


def calls() -> None:
    with Session(SessionConfig(table="unary", features={"x": 9}, actions=ACTIONS)) as session:
        teach = Teacher(session).teach
        report("SelectAction", rate(lambda n: [session.best(0) for _ in range(n)], 500))
        report("Update", rate(lambda n: [teach(0, "a", 1, 1, None) for _ in range(n)], 500))
    taxi = gymnasium.make("Taxi-v4")
    report("Gymnasium's Taxi", rate(lambda steps: qport.train(taxi, "taxi", steps=steps), 500))


def report(name: str, figure: float) -> None:
    click.echo(f"{name:28}{figure:12,.0f}")


def flood(kind: str, games: int, learner: str) -> None:
    while True:
        wander(kind, games, learner, table=f"flood-{kind}-{learner}")


def export(folder: str) -> None:
    for number in range(100):
        command = ["export", "big", "--output", f"{folder}/{number}.json"]
        subprocess.run([sys.executable, "-m", "qport", *command], check=True, capture_output=True)


def checkpoint() -> None:
    command = [sys.executable, "-m", "qport", "checkpoint", "big"]
    for _ in range(50):
        subprocess.run(command, check=True, capture_output=True)


@contextmanager
def beside(load: Callable[[], None]) -> Iterator[None]:
    process = multiprocessing.get_context("spawn").Process(target=load)
    process.start()
    try:
        time.sleep(2)
        yield
        assert process.is_alive()
    finally:
        process.kill()
        process.join()


def neighbours(address: str, folder: str) -> None:
    fill(address, 1_000_000)
    loads: dict[str, Callable[[], None]] = {
        "nothing": partial(time.sleep, 60),
        "16,384 games": partial(flood, "counted", 16_384, "q-learning"),
        "16,384 on a million states": partial(flood, "million", 16_384, "q-learning"),
        "16,384 with keys": partial(flood, "keyed", 16_384, "q-learning"),
        "1,024 on the planner": partial(flood, "counted", 1_024, "planner"),
        "a million states exported": partial(export, folder),
        "a million in checkpoints": checkpoint,
        "16 on the network": partial(flood, "counted", 16, "network"),
    }
    click.echo(f"{'reply in ms, beside':28}{'median':>12}{'99th':>14}")
    for name, load in loads.items():
        waits = []
        with beside(load), qport.Agent("small", features={"x": 9}, actions=ACTIONS) as agent:
            # At a steady pace, as a game asks: a tight loop would fill the sample between stalls.
            for step in range(1_000):
                began = time.perf_counter()
                agent.act(step % 9, 1)
                waits.append(1000 * (time.perf_counter() - began))
                time.sleep(0.005)
        click.echo(f"{name:28}{np.median(waits):12.2f}{np.percentile(waits, 99):14.2f}")


def report_seconds(name: str, began: float) -> None:
    click.echo(f"{name:36}{time.perf_counter() - began:6.2f} s")


def starts(folder: str) -> None:
    for command in "--help", "tables":
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "qport", command], capture_output=True)
        report_seconds(f"qport {command}", began)
    for learner in "q-learning", "network":
        with mock.patch.dict(os.environ, QPORT_CACHE=f"{folder}/cache-{learner}"):
            for start in "first", "later":
                began = time.perf_counter()
                with server_on(f"{folder}/{learner}-{start}") as (address, _):
                    shape: dict[str, Any] = {"features": {"x": 9}, "learner": learner}
                    with qport.Agent("new", actions=ACTIONS, server=address, **shape) as agent:
                        agent.act(0)
                    report_seconds(f"a step of {learner}, {start} start", began)


def secure(folder: str) -> None:
    with server_on(f"{folder}/secure", "--secure", "127.0.0.1") as (address, _):
        invite = Path(folder, "secure", "access", "invite")
        access = {"QPORT_CA": str(invite / "ca.pem"), "QPORT_TOKEN": (invite / "token").read_text()}
        with mock.patch.dict(os.environ, access, QPORT_SERVER=address):
            one, many, most = (wander("counted", games) for games in (1, 1_024, 16_384))
    click.echo(f"{'q-learning, counted, TLS':28}{one:12,.0f}{many:14,.0f}{most:14,.0f}")


@click.command(help=__doc__)
@click.argument(
    "only", nargs=-1, type=click.Choice(["tables", "tls", "calls", "neighbours", "starts"])
)
def main(only: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as folder, server_on(f"{folder}/data") as (address, _):
        os.environ["QPORT_SERVER"] = address
        parts: dict[str, Callable[[], None]] = {
            "tables": tables,
            "tls": partial(secure, folder),
            "calls": calls,
            "neighbours": partial(neighbours, address, folder),
            "starts": partial(starts, folder),
        }
        for name in only or parts:
            parts[name]()


if __name__ == "__main__":
    main()
