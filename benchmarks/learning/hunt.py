"""Every hunter against both monsters, as the tables in docs/hunt.md.

All learning goes through a real server. Results are for greedy play, on seeds not trained on. Each
figure is the median over the training seeds.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import click
import numpy as np

from qport.cli.options import GameOptions
from qport.cli.run import config_for
from qport.hunt.arena import Arenas, arena_game
from qport.hunt.facts import BACK, FRONT, LEFT, RIGHT
from qport.hunt.hunters import load_hunter
from qport.hunt.monsters import MONSTERS, Monster
from qport.hunt.records import Records
from qport.hunt.tracker import FIGURES
from qport.rpc.private_server import private_server
from qport.schema.settings import Settings
from qport.training.tally import Summary, Tally
from qport_api.columns import Bools, Ints

FIGHTS = 2_000

Script = Callable[[Records, Bools, np.random.Generator], Ints]


class Training(NamedTuple):
    """Where it gives no steps or games, the hunter's own are used."""

    hunter: str
    games: int | None = None
    steps: int | None = None
    fights: int | None = None


TRAININGS = {
    "six-state": Training("six-state"),
    "expert": Training("expert"),
    # One at a time, as in Minecraft.
    "raw-40": Training("raw", games=1, fights=40),
    "raw": Training("raw"),
    "raw-long": Training("raw", games=256, steps=10_000_000),
}


def at_random(views: Records, legal: Bools, random: np.random.Generator) -> Ints:
    actions: Ints = (random.random(legal.shape) * legal).argmax(axis=1)
    return actions


def forward(views: Records, legal: Bools, random: np.random.Generator) -> Ints:
    return np.full(len(views), FRONT)


def circling(views: Records, legal: Bools, random: np.random.Generator) -> Ints:
    """Sidestep between 4 and 5.3 blocks out."""
    rules = [views["distance"] > 5.3, views["distance"] < 4, legal[:, LEFT]]
    return np.select(rules, [FRONT, BACK, LEFT], RIGHT)


SCRIPTS: dict[str, Script] = {"random": at_random, "forward": forward, "circling": circling}


def scripted(script: Script, monster: Monster) -> Summary:
    hunter = load_hunter("six-state", attack="charged")
    arenas, tally = Arenas(FIGHTS, monster=monster, hunter=hunter), Tally()
    _, info = arenas.reset(seed=0)
    playing, steps, random = np.ones(FIGHTS, bool), 0, np.random.default_rng(0)
    while playing.any():
        actions = script(arenas.trackers.views, info["action_mask"].astype(bool), random)
        _, _, terminated, truncated, info = arenas.step(actions)
        steps += 1
        ended = playing & (terminated | truncated)
        if count := int(ended.sum()):
            figures = {name: info[name][ended] for name in FIGURES}
            tally.finish_many(np.zeros(count), np.full(count, steps), figures)
            playing &= ~ended
    return tally.summary()


def learned(server: str, monster: Monster, training: Training, seed: int) -> tuple[int, Summary]:
    """Train as `qport arena` does. Give the steps that it took, and the evaluation."""
    hunter = load_hunter(training.hunter, monster.name)
    game = arena_game(monster, replace(hunter, steps=training.steps or hunter.steps))
    config = config_for(game, GameOptions(server=server, fresh=True, settings=Settings(seed=seed)))
    trained = Tally(training.fights) if training.fights else Tally(steps=game.steps)
    replace(game, games=training.games or game.games).play(config, trained)
    replace(game, games=1000).play(replace(config, evaluate=True), judged := Tally(FIGHTS))
    return trained.steps, judged.summary()


def row(name: str, steps: str, runs: Sequence[Summary]) -> str:
    def cell(figure: str, style: str) -> str:
        values = [run.figures[figure] for run in runs]
        spread = f" ({min(values):{style}} to {max(values):{style}})" if len(runs) > 1 else ""
        return f"{median(values):{style}}{spread}"

    cells = cell("kill", ".1%"), cell("flawless", ".1%"), cell("life_lost", ".1f")
    decisions = median(run.median_steps or 0 for run in runs)
    return f"| {name} | {steps} | {' | '.join(cells)} | {decisions:g} |"


@click.command(help=__doc__)
@click.option("--monster", "monsters", type=click.Choice(list(MONSTERS)), multiple=True)
@click.option("--row", "rows", type=click.Choice([*SCRIPTS, *TRAININGS]), multiple=True)
@click.option("--seeds", default=5, show_default=True)
def main(monsters: tuple[str, ...], rows: tuple[str, ...], seeds: int) -> None:
    with private_server() as server:
        for monster in (MONSTERS[name] for name in monsters or MONSTERS):
            click.echo(f"\n| {monster.name} | steps | kills | flawless | life lost | decisions |")
            click.echo("|---" * 6 + "|")
            for name in rows or (*SCRIPTS, *TRAININGS):
                if name in SCRIPTS:
                    click.echo(row(name, "", [scripted(SCRIPTS[name], monster)]))
                    continue
                runs = [learned(server, monster, TRAININGS[name], 1 + n) for n in range(seeds)]
                steps, summaries = zip(*runs, strict=True)
                click.echo(row(name, f"{median(steps):,.0f}", summaries))


if __name__ == "__main__":
    main()
