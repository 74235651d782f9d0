"""The six-state hunter's first ten fights, over many seeds, beside the published ones.

It learns through a real server with the published settings. The faults of the published code are
then put back, apart and together.
"""

import math
from collections.abc import Collection
from typing import Any

import click
import gymnasium
import numpy as np

import qport
from qport.hunt.arena import Arena
from qport.hunt.facts import ACTIONS, DECISION_TICKS, MAX_DECISIONS, Facts
from qport.hunt.fight import THROWN_HEIGHT, Fight
from qport.hunt.geometry import yaw_toward
from qport.hunt.hunters import SIX_STATE
from qport.hunt.monsters import MONSTERS, Monster
from qport.hunt.tracker import Tracker
from qport.rpc.private_server import private_server
from qport_api.columns import Floats

TRIALS = 10
SETTINGS = qport.Settings(learning_rate=0.3, discount=1.0, epsilon=0.2)
# Damage, then score, for each trial. Tigrex's were read off charts, to about 15 points.
PUBLISHED: dict[str, list[list[float]]] = {
    "barroth": [
        [2004.7, 1025.2, 3572, 3572, 3572, 3572, 3572, 3572, 3572, 3572],
        [180, -218, 1785, 2590, 1397, 624, 1582, 1051, 1063, 1008],
    ],
    "tigrex": [
        [990, 1110, 935, 3360, 1365, 2790, 870, 1635, 1810, 1720],
        [180, 55, 45, 2955, 860, 1485, 20, 940, 425, 395],
    ],
}
# docs/hunt.md says what each of these is.
VARIANTS = {
    "none": (),
    "aim": ("aim",),
    "timing": ("timing",),
    "aim and timing": ("aim", "timing"),
}


class Original(gymnasium.Env[Floats, int]):
    """The six-state hunt, with any of the published code's faults. It logs each fight."""

    def __init__(self, monster: Monster, faults: Collection[str]) -> None:
        arena = Arena(monster=monster)
        self.observation_space, self.action_space = arena.observation_space, arena.action_space
        self._monster, self._faults = monster, faults
        # One keeps the score. The other chooses, perhaps from old facts.
        self._judge, self._eyes = (Tracker(SIX_STATE, monster.width) for _ in range(2))
        # Each fight's damage, and its score without the bonuses.
        self.log: list[tuple[float, float]] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._fight = Fight(self._monster, int(self.np_random.integers(2**63)))
        self._now = self._wait(DECISION_TICKS + int(self.np_random.integers(DECISION_TICKS)))
        self._judge.start(self._now)
        self._score, self._steps = 0.0, 0
        return self._look(self._now)

    def step(self, action: int) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        before, late = self._now, "timing" in self._faults
        dx, dz, yaw, swing = self._move(action)
        if late:
            # It swung first, and teleported two ticks later from where it had last seen itself.
            if _distance(self._known) < 6:
                self._fight.swing()
            self._fight.tick(2)
        self._fight.teleport(before.hunter.x + dx, before.hunter.z + dz)
        self._fight.face(yaw)
        if swing and not late:
            self._fight.swing()
        self._now = self._wait(DECISION_TICKS - 2 * late)
        seen = self._judge.see(self._now)
        plain = seen.reward - 1500 * seen.figures["kill"] + 1000 * (self._now.hunter.life <= 0)
        self._score, self._steps = self._score + plain, self._steps + 1
        truncated = self._steps == MAX_DECISIONS
        if seen.terminated or truncated:
            self.log.append((seen.figures["damage"], self._score))
        observation, info = self._look(before if late else self._now)
        return observation, plain if late else seen.reward, seen.terminated, truncated, info

    def _look(self, facts: Facts) -> tuple[Floats, dict[str, Any]]:
        self._known, seen = facts, self._eyes.start(facts)
        return seen.observation, {"action_mask": seen.legal}

    def _move(self, action: int) -> tuple[float, float, float, bool]:
        hunter, monster, order = self._known.hunter, self._known.monster, self._eyes.act(action)
        dx, dz = order.x - hunter.x, order.z - hunter.z
        if "aim" not in self._faults:
            return dx, dz, order.yaw, order.swing
        # It aimed from where the move began. Within four blocks it stopped turning altogether,
        # and its moves ran along the world's axes.
        away_x, away_z = monster.x - hunter.x, monster.z - hunter.z
        yaw = yaw_toward(away_x, away_z)
        if max(abs(away_x), abs(away_z)) <= 4:
            yaw, side = hunter.yaw, math.copysign(1, hunter.yaw)
            dx, dz = [(0, 0), (side, 0), (0, -side), (0, side)][action]
        return dx, dz, yaw, math.hypot(away_x - dx, away_z - dz) < 5

    def _wait(self, ticks: int) -> Facts:
        self._fight.tick(ticks)
        while (facts := self._fight.facts()).hunter.y >= THROWN_HEIGHT:
            self._fight.tick()
        return facts


def _distance(facts: Facts) -> float:
    return math.hypot(facts.hunter.x - facts.monster.x, facts.hunter.z - facts.monster.z)


def first_fights(server: str, monster: Monster, faults: Collection[str], seeds: int) -> Floats:
    """Give seeds x trials x (damage, score)."""
    env = Original(monster, faults)
    for seed in range(seeds):
        qport.train(
            env,
            "-".join([monster.name, *faults, str(seed)]),
            features=SIX_STATE.features,
            actions=ACTIONS,
            episodes=TRIALS,
            server=server,
            **SETTINGS | qport.Settings(seed=seed),
        )
    return np.reshape(env.log, (seeds, TRIALS, -1))


def row(monster: Monster, name: str, damage: Floats, score: Floats) -> None:
    kills = TRIALS * np.mean(damage > monster.life - 0.001)
    click.echo(
        f"| {monster.name} | {name} | {kills:.1f} | {damage.mean():,.0f} | {score.mean():,.0f} |"
    )


@click.command(help=__doc__)
@click.option("--seeds", default=10, show_default=True)
def main(seeds: int) -> None:
    click.echo(
        "| monster | faults | kills in 10 | mean damage | mean score |\n|---|---|---|---|---|"
    )
    with private_server() as server:
        for monster in MONSTERS.values():
            for name, faults in VARIANTS.items():
                fights = first_fights(server, monster, faults, seeds)
                row(monster, name, fights[..., 0], fights[..., 1])
            row(monster, "published", *np.array(PUBLISHED[monster.name]))


if __name__ == "__main__":
    main()
