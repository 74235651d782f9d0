"""How often `qport show` misses a fault, and how often it finds one in a healthy table.

    python -m benchmarks.learning.findings [--seed N] [--only TEXT]

Healthy tables are looked at a quarter, half and all of the way through their training.
"""

import math
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import click
import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

import qport
from examples import catch, tic_tac_toe
from qport.envs.by_id import gym_game
from qport.envs.corridor import CORRIDOR
from qport.hunt.arena import arena_game
from qport.hunt.hunters import load_hunter
from qport.hunt.monsters import MONSTERS
from qport.inspection.inspector import Inspector
from qport.rpc.connection import Connection
from qport.rpc.private_server import private_server
from qport.training.spaces import AnyEnv
from qport_api.display import UNREACHED_EDGE

Wrapper = Callable[[AnyEnv], AnyEnv]
# Takes a table, a server and a seed, and yields whenever the table is to be looked at.
Trainer = Callable[[str, str, int], Iterator[None]]


class Catch(gymnasium.Env[Any, Any]):
    """The game of examples/catch.py, with no drawing and no waiting."""

    observation_space = spaces.Box(-catch.WIDTH, catch.WIDTH, (1,), np.float64)
    action_space = spaces.Discrete(len(catch.SLIDE))

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        super().reset(**options)
        self._court = catch.Court(*self.np_random.uniform(0, catch.WIDTH - 1, 2))
        return np.array([self._court.gap]), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        for _ in range(catch.FRAMES_A_DECISION):
            self._court.move(list(catch.SLIDE)[action])
        gap, landed = self._court.gap, self._court.ball_y >= catch.HEIGHT - 1
        return np.array([gap]), -abs(gap) / catch.WIDTH, False, landed, {}


class Tagged(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Adds a number from 0 to 2 that means nothing. It is drawn for each episode, or each step."""

    def __init__(self, env: AnyEnv, each_step: bool = False) -> None:
        super().__init__(env)
        self.observation_space = spaces.Tuple([env.observation_space, spaces.Discrete(3)])
        self._each_step, self._tag = each_step, 0

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        seen, info = self.env.reset(**options)
        self._tag = int(self.np_random.integers(3))
        return self.observation(seen), info

    def observation(self, seen: Any) -> Any:
        return seen, int(self.np_random.integers(3)) if self._each_step else self._tag


def paying(change: Callable[[Any], float]) -> Wrapper:
    return partial(wrappers.TransformReward, func=change)


def acting(change: Callable[[Any], int]) -> Wrapper:
    return partial(wrappers.TransformAction, func=change, action_space=None)


def wrapped(game: qport.Game, wrapper: Wrapper) -> qport.Game:
    return replace(game, make=lambda: wrapper(game.make()), make_vector=None)


def gym(name: str, steps: int, learner: str = "q-learning", **features: Any) -> qport.Game:
    """Keyword arguments replace some of the preset's features."""
    game = gym_game(name, learner=learner, steps=steps)
    games = 8 if steps <= 20_000 else 32
    changed = {**game.features, **features}
    return replace(game, features=changed, games=games, defaults={"learner": learner})


def catching(**features: Any) -> qport.Game:
    """The example's own features, unless others are given."""
    table = {"features": features or catch.FEATURES, "actions": list(catch.SLIDE)}
    defaults: Any = {"learner": "planner", "discount": 0.8}
    return qport.Game(name="catch", make=Catch, defaults=defaults, steps=24_000, games=32, **table)  # type: ignore[arg-type]


def hunt(hunter: str, steps: int) -> qport.Game:
    chosen = replace(load_hunter(hunter, "barroth", None, ()), steps=steps)
    return arena_game(MONSTERS["barroth"], chosen, 0)


@dataclass
class Case:
    """A game, and the finding that it should get. `then` changes it for a fifth as long again."""

    name: str
    game: qport.Game
    expected: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    then: Wrapper | None = None


def healthy() -> list[Case]:
    return [
        Case("corridor", replace(CORRIDOR, steps=24_000, games=32)),
        Case("Taxi", gym("Taxi-v4", 80_000)),
        Case("Taxi, planner", gym("Taxi-v4", 20_000, "planner")),
        Case("FrozenLake", gym("FrozenLake-v1", 60_000)),
        Case("CliffWalking, SARSA", gym("CliffWalking-v1", 24_000, "expected-sarsa")),
        Case("Blackjack", gym("Blackjack-v1", 40_000)),
        Case("CartPole", gym("CartPole-v1", 120_000)),
        Case("CartPole, network", gym("CartPole-v1", 8_000, "network")),
        Case("MountainCar", gym("MountainCar-v0", 240_000)),
        Case("aliased corridor", gym("qport/AliasedCorridor-v0", 24_000, "policy-gradient")),
        Case("six-state hunter", hunt("six-state", 100_000)),
        Case("expert hunter", hunt("expert", 300_000)),
        Case("catch", catching()),
        Case("catch, network", replace(catching(gap=float), defaults={"discount": 0.8})),
    ]


def broken() -> list[Case]:
    taxi, lake = gym("Taxi-v4", 60_000), gym("FrozenLake-v1", 40_000)
    pole, cards = partial(gym, "CartPole-v1", 60_000), gym("Blackjack-v1", 30_000)
    raw = replace(catching(gap=float), steps=4_000, games=8, defaults={"discount": 0.8})
    cliff, unseen = gym("CliffWalking-v1", 60_000), [UNREACHED_EDGE]
    deaf = acting(lambda _: random.randrange(2))

    def tagged(game: qport.Game, each_step: bool = False) -> qport.Game:
        game = replace(game, features={**game.features, "tag": 3})
        return wrapped(game, partial(Tagged, each_step=each_step))

    fell, changed = partial(Case, expected="score-fell"), partial(Case, expected="reward-changed")
    coarse, idle = partial(Case, expected="coarse-bins"), partial(Case, expected="idle-feature")
    slow = partial(Case, expected="values-miss-returns", settings={"learning_rate": 0.0005})
    flat = partial(Case, expected="flat-score")
    return [
        fell("Taxi, controls swapped", taxi, then=acting(lambda action: action ^ 1)),
        fell("CartPole, controls swapped", pole(), then=acting(lambda action: 1 - action)),
        fell("catch, controls swapped", catching(), then=acting(lambda action: 2 - action)),
        changed("Taxi, dearer steps", taxi, then=paying(lambda reward: reward - 1)),
        changed("FrozenLake, goal unpaid", lake, then=paying(lambda _: 0)),
        changed("Blackjack, losses doubled", cards, then=paying(lambda won: won + min(won, 0))),
        changed("catch, sign lost", catching(), then=paying(abs)),
        changed("catch, network, sign lost", raw, then=paying(abs)),
        coarse("catch, wide middle bin", catching(gap=[-12.0, 12.0])),
        coarse("catch, edge off centre", catching(gap=[6.0])),
        coarse("CartPole, speeds ignored", pole(speed=unseen, spin=unseen)),
        coarse("CartPole, wide bins", pole(angle=[-0.15, 0.15], spin=[-2.0, 2.0])),
        slow("Taxi, slow learning", taxi),
        slow("CartPole, slow learning", pole()),
        slow("CliffWalking, slow learning", cliff),
        idle("Blackjack, a tag", tagged(cards)),
        idle("FrozenLake, a tag each step", tagged(lake, each_step=True)),
        idle("catch, a tag", tagged(catching())),
        flat("CartPole, action ignored", wrapped(pole(), deaf)),
        flat("catch, action ignored", wrapped(catching(), deaf)),
        flat("Blackjack, action ignored", wrapped(cards, deaf)),
    ]


def train(case: Case, table: str, server: str, seed: int) -> Iterator[None]:
    game, steps = case.game, case.game.steps or 0
    parts = [(game, 1.0)] if case.expected else [(game, 0.25), (game, 0.25), (game, 0.5)]
    if case.then:
        parts.append((wrapped(game, case.then), 0.2))
    for place, (played, share) in enumerate(parts):
        given: Any = case.settings | {"seed": seed + 1_000 * place}
        qport.train(played, table, steps=math.ceil(share * steps), server=server, **given)
        if not case.expected or place == len(parts) - 1:
            yield


def self_play(table: str, server: str, seed: int) -> Iterator[None]:
    """As examples/tic_tac_toe.py does."""
    for games in 2_000, 2_000, 4_000:
        settings: Any = {"learner": "planner", "epsilon": 0.3, "seed": seed + games, "local": True}
        with qport.Agent(table, actions=tic_tac_toe.SQUARES, server=server, **settings) as agent:
            for _ in range(games):
                tic_tac_toe.play_itself(agent)
        yield


@click.command(help=__doc__)
@click.option("--seed", default=1, show_default=True)
@click.option("--only", default="", help="Only the cases whose name holds this text.")
def main(seed: int, only: str) -> None:
    random.seed(seed)
    with private_server() as server, Connection(server) as connection:
        cases: list[tuple[str, str | None, Trainer]] = [("tic-tac-toe", None, self_play)]
        cases += [(one.name, one.expected, partial(train, one)) for one in healthy() + broken()]
        outcomes: dict[str | None, list[bool]] = {}
        for name, expected, play in [case for case in cases if only in case[0]]:
            table = re.sub(r"\W+", "-", name)
            for _ in play(table, server, seed):
                found = Inspector(connection).diagnosis(table)["findings"]
                kinds = [finding["kind"] for finding in found]
                right = expected in kinds if expected else not kinds
                outcomes.setdefault(expected, []).append(right)
                verdict = "ok" if right else "MISS" if expected else "FALSE ALARM"
                print(f"{name:<32}{verdict:<13}{', '.join(kinds)}", flush=True)
    for expected, rights in outcomes.items():
        print(f"{expected or 'healthy':<22}{sum(rights)} right of {len(rights)}")


if __name__ == "__main__":
    main()
