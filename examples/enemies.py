"""Enemies that spawn and die, all learning into one table.

    qport-server    # in another terminal
    python examples/enemies.py

They walk in on a tower whose searchlight turns, and it shoots whoever stands in the light. Each
enemy is a game of its own, with its own id, so what one learns by dying the next is born knowing.
"""

import random
from collections import Counter
from dataclasses import dataclass

import click

import qport

SECTORS, RINGS, LIT_SECTORS, LIFETIME = 12, 8, 3, 60
# The rings and sectors that an action moves an enemy by.
MOVES = {"advance": (-1, 0), "retreat": (1, 0), "clockwise": (0, 2), "counterclockwise": (0, -2)}
FEATURES = {"ring": RINGS + 1, "sectors from the light": SECTORS}
REWARDS = {"reached the tower": 1.0, "shot": -1.0}
WAVE = 100


@dataclass(eq=False)
class Enemy:
    sector: int
    ring: int = RINGS
    age: int = 0

    def sees(self, light: int) -> tuple[int, int]:
        return self.ring, (self.sector - light) % SECTORS

    def move(self, action: str) -> None:
        rings, sectors = MOVES[action]
        self.ring, self.sector = self.ring + rings, (self.sector + sectors) % SECTORS
        self.age += 1

    def fate(self, light: int) -> str | None:
        if self.ring == 0:
            return "reached the tower"
        if (self.sector - light) % SECTORS < LIT_SECTORS:
            return "shot"
        return "gave up" if self.age == LIFETIME else None


def play_wave(agent: qport.Agent) -> Counter[str]:
    enemies: list[Enemy] = []
    fates: Counter[str] = Counter()
    light = 0
    while fates.total() < WAVE:
        if fates.total() + len(enemies) < WAVE:
            enemies.append(Enemy(light + random.randrange(LIT_SECTORS + 1, SECTORS)))
        for enemy in enemies:
            legal = [action for action in MOVES if action != "retreat" or enemy.ring < RINGS]
            # Anything hashable is an id. A new one starts an episode.
            enemy.move(agent.act(enemy.sees(light), legal=legal, game=enemy))
        light += 1
        for enemy in enemies.copy():
            if fate := enemy.fate(light):
                if fate in REWARDS:
                    agent.end(REWARDS[fate], game=enemy)
                else:
                    # It cannot see its age, so this is no ending to learn from.
                    agent.truncate(enemy.sees(light), game=enemy)
                enemies.remove(enemy)
                fates[fate] += 1
    return fates


@click.command(help=__doc__)
@click.option("--waves", default=4, show_default=True)
@click.option("--table", default="enemies", show_default=True)
def main(waves: int, table: str) -> None:
    with qport.Agent(table, features=FEATURES, actions=list(MOVES), learner="planner") as agent:
        for wave in range(1, waves + 1):
            fates = ", ".join(f"{count} {fate}" for fate, count in play_wave(agent).most_common())
            click.echo(f"Wave {wave}: {fates}.")


if __name__ == "__main__":
    main()
