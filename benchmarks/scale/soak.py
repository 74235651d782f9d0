"""Clients come and go for ten minutes, and the server's memory and disk should level off.

The bounds on clients and unfinished games are lowered, so that the run spends most of its time
past them.
"""

import random
import tempfile
import time
from pathlib import Path

import click
import gymnasium
import psutil
from websockets.sync.client import connect

import qport
from benchmarks.common.ports import free_address
from qport.envs.corridor import Corridors
from qport.rpc.connection import Connection
from qport.rpc.private_server import server_on
from qport_api.v1 import learner_pb2 as pb
from qport_api.v1.web_pb2 import WebRequest, WebResponse

BOUNDS = ["--max-clients=500", "--max-games=2000", "--max-runs=100"]


def visit(address: str, door: str, rng: random.Random) -> None:
    """One client of each kind, all of whom leave episodes unfinished."""
    qport.train(Corridors(256), "soak", steps=20_000, server=address)
    with qport.Agent("soak", features={"state": 9}, actions=["0", "1"], server=address) as agent:
        for enemy in range(5):
            agent.act(rng.randrange(9), game=enemy)
    cells = pb.Observations(features=[0] * 50)
    strays = pb.LearnRequest(
        table="soak",
        observations=cells,
        actions=[0] * 50,
        next_observations=cells,
        game_ids=[rng.getrandbits(64) for _ in range(50)],
    )
    with Connection(address) as connection:
        list(connection.learner.Learn(iter([strays])))
    qport.train(gymnasium.make_vec("CartPole-v1", 128), "network", steps=2_000, server=address)
    with connect(f"ws://{door}/v1", proxy=None) as socket:
        for _ in range(5):
            step = pb.PlayRequest(table="network", features=[rng.random() / 10] * 4)
            socket.send(WebRequest(play=step).SerializeToString())
            assert WebResponse.FromString(socket.recv(decode=False)).play.actions


@click.command(help=__doc__)
@click.option("--minutes", default=10)
def main(minutes: int) -> None:
    rng, visits, door = random.Random(1), 0, free_address()
    with (
        tempfile.TemporaryDirectory() as data,
        server_on(data, *BOUNDS, "--web", door) as (address, process),
    ):
        print("minute   clients   memory MB   file MB   most log MB")
        for minute in range(1, minutes + 1):
            end, log = time.monotonic() + 60, 0
            while time.monotonic() < end:
                visit(address, door, rng)
                visits += 1
                log = max(log, sum(path.stat().st_size for path in Path(data).glob("*-wal")))
            memory = psutil.Process(process.pid).memory_info().rss
            file = sum(path.stat().st_size for path in Path(data).glob("*.sqlite3"))
            sizes = f"{memory / 1e6:12.0f}{file / 1e6:10.1f}{log / 1e6:14.1f}"
            print(f"{minute:6}{5 * visits:10,}{sizes}", flush=True)


if __name__ == "__main__":
    main()
