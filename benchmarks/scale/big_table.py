"""Fills tables of a million states and more, then measures their memory, disk and restart."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import psutil

from qport.rpc.connection import Connection
from qport.rpc.private_server import server_on
from qport.rpc.session import Session, SessionConfig
from qport_api import limits
from qport_api.columns import pack
from qport_api.v1 import learner_pb2 as pb

ACTIONS = ["up", "down", "left", "right"]


def batches(states: int, keyed: bool) -> Iterator[pb.LearnRequest]:
    """Visit every state once, in a scattered order."""
    rng = np.random.default_rng(1)
    for numbers in np.array_split(rng.permutation(states), 1 + states // limits.ENTRIES):
        if keyed:
            seen = pb.Observations(keys=[f"board {number:012}" for number in numbers])
            observations = seen.SerializeToString()
        else:
            features = np.column_stack(np.unravel_index(numbers, (1000, 1000, 1000)))
            observations = pack(pb.Observations, features=features)
        request = pb.LearnRequest(table="big")
        request.MergeFromString(
            pack(
                pb.LearnRequest,
                observations=observations,
                actions=numbers % len(ACTIONS),
                rewards=rng.random(len(numbers)),
                next_observations=observations,
            )
        )
        yield request


def fill(address: str, states: int, keyed: bool = False) -> None:
    features = {} if keyed else dict.fromkeys("xyz", 1000)
    Session(SessionConfig(table="big", features=features, actions=ACTIONS, server=address)).close()
    with Connection(address) as connection:
        *_, last = connection.learner.Learn(batches(states, keyed))
    assert last.transitions == states


def megabytes(process: int) -> float:
    """Resident memory, once the server has noticed that it is idle."""
    time.sleep(7)
    return float(psutil.Process(process).memory_info().rss) / 1e6


def main() -> None:
    print("    states  kind       fill s  memory MB  disk MB  restart s  then MB")
    for states, keyed in (1, False), (10**6, False), (10**6, True), (10**7, False):
        with tempfile.TemporaryDirectory() as data:
            with server_on(data) as (address, process):
                began = time.perf_counter()
                fill(address, states, keyed)
                row = f"{time.perf_counter() - began:9.1f}{megabytes(process.pid):11.0f}"
                process.kill()
            row += (
                f"{sum(path.stat().st_size for path in Path(data).glob('*.sqlite3*')) / 1e6:9.0f}"
            )
            began = time.perf_counter()
            with server_on(data) as (_, process):
                row += f"{time.perf_counter() - began:11.1f}{megabytes(process.pid):9.0f}"
        click.echo(f"{states:10,}  {'keyed   ' if keyed else 'features'}{row}")


if __name__ == "__main__":
    main()
