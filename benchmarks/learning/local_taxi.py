"""Steps to learn Taxi, waiting against acting locally: python -m benchmarks.learning.local_taxi

Taxi is learned when the greedy policy's exact value is within 5% of the best. Stopping the game to
check would let the server catch up, so the game runs on, and its steps are replayed into a second
table that is checked as it goes. Learning depends only on the order of the steps.
"""

import statistics
import uuid
from typing import Any

import click
import gymnasium
import numpy as np

import qport
from benchmarks.common.delay_proxy import delayed
from qport.players.local.replica import Replica
from qport.rpc.private_server import private_server
from qport.rpc.session import Session, SessionConfig
from qport.rpc.stream import Stream
from qport_api.columns import Floats
from qport_api.v1 import learner_pb2 as pb

DISCOUNT, STATES, ACTIONS = 0.99, 500, 6
# For each learner, the steps played without a stop, and the steps between checks.
LEGS = {"planner": (10_000, 100), "q-learning": (80_000, 2_000)}
MOST_LEGS = 8
# Whether the game acts locally, and the seconds added to a round trip.
WAYS = {"waiting": (False, 0.0), "local": (True, 0.0), "local-50ms": (True, 0.05)}


class Taxi(gymnasium.Wrapper[int, int, int, int]):
    """Keeps its transitions, and hides its action mask."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("Taxi-v4"))
        self.transitions: list[tuple[int, int, float, int, bool]] = []
        rules: Any = self.unwrapped
        outcomes = [[rules.P[state][a][0] for a in range(ACTIONS)] for state in range(STATES)]
        _, after, self._rewards, ends = np.array(outcomes, float).transpose(2, 0, 1)
        self._after, self._discounts = after.astype(int), DISCOUNT * (1 - ends)
        self._starts = rules.initial_state_distrib

    def reset(self, **options: Any) -> tuple[int, dict[str, Any]]:
        self._state, _ = self.env.reset(**options)
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        state, reward, terminated, truncated, _ = self.env.step(action)
        self.transitions.append((self._state, action, float(reward), state, terminated))
        self._state = state
        return state, float(reward), terminated, truncated, {}

    def worth(self, policy: Floats | None) -> float:
        """Return the exact value of a policy (states x actions), or of the best one."""
        values = np.zeros(STATES)
        for _ in range(500):
            returns = self._rewards + self._discounts * values[self._after]
            values = returns.max(axis=1) if policy is None else (returns * policy).sum(axis=1)
        return float(self._starts @ values)


class Twin:
    """A table that is taught another's steps."""

    def __init__(self, session: Session) -> None:
        teach = pb.LearnRequest(table=session.config.table)
        watch = pb.LearnRequest(table=session.config.table, follow=True, evaluate=True)
        self._teaching = Stream(session, pb.LearnResponse, teach.SerializeToString)
        self._watching = Stream(session, pb.LearnResponse, watch.SerializeToString)
        self._copy = Replica(ACTIONS)

    def policy_after(self, transitions: list[Any]) -> Floats:
        states, actions, rewards, after, terminated = zip(*transitions, strict=True)
        request = pb.LearnRequest(
            observations=pb.Observations(features=states),
            actions=actions,
            rewards=rewards,
            next_observations=pb.Observations(features=after),
            terminated=terminated,
        )
        self._teaching.send(request.SerializeToString())
        self._teaching.receive()
        self._watching.send(b"")
        copy = self._copy
        copy.apply(self._watching.receive().policy)
        values = np.array([copy.values(copy.rows.get((s,), copy.blank)) for s in range(STATES)])
        best = values == values.max(axis=1, keepdims=True)
        policy: Floats = best / best.sum(axis=1, keepdims=True)
        return policy


def steps_to_learn(server: str, through: str, learner: str, local: bool, seed: int) -> float:
    taxi, table, (leg, stride) = Taxi(), uuid.uuid4().hex, LEGS[learner]
    settings = qport.Settings(learner=learner, discount=DISCOUNT, seed=seed)
    config = SessionConfig(
        table=f"{table}.twin",
        features={"state": STATES},
        actions=list(map(str, range(ACTIONS))),
        settings=settings,
        server=server,
    )
    goal = 0.95 * taxi.worth(None)
    with Session(config) as session:
        twin = Twin(session)
        for steps in range(0, MOST_LEGS * leg, stride):
            if steps == len(taxi.transitions):
                own = settings | qport.Settings(seed=seed + steps)
                qport.train(taxi, table, steps=leg, local=local, server=through, **own)
            if taxi.worth(twin.policy_after(taxi.transitions[steps : steps + stride])) >= goal:
                return steps + stride
    return float("inf")


@click.command(help=__doc__)
@click.option("--seeds", default=5, show_default=True)
@click.option("--learner", "learners", type=click.Choice(LEGS), multiple=True, default=list(LEGS))
@click.option("--way", "ways", type=click.Choice(WAYS), multiple=True, default=list(WAYS))
def main(seeds: int, learners: list[str], ways: list[str]) -> None:
    with private_server() as server:
        for learner in learners:
            for way in ways:
                local, round_trip = WAYS[way]
                click.echo(f"{learner:<12}{way:<12}", nl=False)
                runs = []
                with delayed(server, round_trip) as through:
                    for seed in range(seeds):
                        runs.append(steps_to_learn(server, through, learner, local, seed))
                        click.echo(f"{runs[-1]:>9,}", nl=False)
                click.echo(f"   median {statistics.median(runs):,}")


if __name__ == "__main__":
    main()
