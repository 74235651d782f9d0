"""What relearning gets from the same play: python -m benchmarks.learning.relearning

Default Q-learning plays 10,000 steps on a newcomer's bins. Each learner then relearns those steps,
and its greedy policy plays 100 episodes.
"""

from statistics import median

import click
import gymnasium

import qport
from qport.rpc.connection import Connection
from qport.rpc.private_server import private_server
from qport.schema.settings import Features
from qport_api.settings import ALGORITHMS
from qport_api.v1.learner_pb2 import Settings
from qport_api.v1.snapshots_pb2 import RelearnTableRequest
from qport_api.v1.snapshots_pb2_grpc import SnapshotServiceStub

GAMES: dict[str, Features] = {
    "CartPole-v1": {
        "position": [0.0],
        "speed": [-0.5, 0.5],
        "angle": [-0.1, 0, 0.1],
        "spin": [-1, -0.5, 0, 0.5, 1],
    },
    "Acrobot-v1": {
        **{name: [0.0] for name in ("cos 1", "sin 1", "cos 2", "sin 2")},
        "spin 1": [-2, 0, 2],
        "spin 2": [-4, 0, 4],
    },
}
LEARNERS = "q-learning", "planner", "network"


def scores(connection: Connection, game: str, seed: int) -> list[float]:
    """Return the score as it was played, then after each relearning."""
    old, server = f"{game}-{seed}", connection.address
    env = gymnasium.make(game)
    qport.train(env, old, steps=10_000, features=GAMES[game], seed=seed, server=server)
    for learner in LEARNERS:
        settings = Settings(algorithm=ALGORITHMS[learner])
        request = RelearnTableRequest(table=old, new_table=f"{old}-{learner}", settings=settings)
        list(SnapshotServiceStub(connection.channel).RelearnTable(request))
    return [
        qport.evaluate(gymnasium.make_vec(game, 100), table, seed=seed, server=server).mean_score
        or 0
        for table in (old, *(f"{old}-{learner}" for learner in LEARNERS))
    ]


@click.command()
@click.option("--seeds", default=5)
def main(seeds: int) -> None:
    print(f"| Game | As played | {' | '.join(LEARNERS)} |")
    with private_server() as server, Connection(server) as connection:
        for game in GAMES:
            runs = [scores(connection, game, seed) for seed in range(1, seeds + 1)]
            cells = [
                f"{median(column):.0f} ({min(column):.0f} to {max(column):.0f})"
                for column in zip(*runs, strict=True)
            ]
            print(f"| {game} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
