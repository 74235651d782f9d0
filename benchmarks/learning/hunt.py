"""Every hunter against both monsters, as the tables in docs/hunt.md.

All learning goes through a real server. Results are for greedy play, on seeds not trained on.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import click
import numpy as np

from qport.cli.options import GameOptions
from qport.cli.run import config_for
from qport.hunt import expert
from qport.hunt.arena import Arenas, arena_game
from qport.hunt.facts import ACTIONS, DECISION_TICKS
from qport.hunt.fight import Fight
from qport.hunt.hunters import ATTACKS, Hunter, load_hunter
from qport.hunt.monsters import MONSTERS, Monster
from qport.hunt.records import Records
from qport.hunt.tracker import FIGURES
from qport.rpc.private_server import private_server
from qport.schema.settings import Features, Settings
from qport.training.tally import Summary, Tally
from qport_api.columns import Bools, Floats, Ints

FIGHTS = 5_000
FRONT, BACK, LEFT, RIGHT = range(len(ACTIONS))
# Tigrex's bite and swipes have landed by this tick, if it opens with one.
OPENING = 12
CAUSES = ("opening", "jump", "charge")

Script = Callable[[Records, Bools], Ints]


class Watched(Arenas):
    """Also reports what cost the hunter its life. An `oracle` is shown the hidden move."""

    def __init__(self, *arguments: Any, monster: Monster, oracle: bool, **rules: Any) -> None:
        super().__init__(*arguments, monster=monster, **rules)
        self._oracle = oracle
        self._causes = np.array([move.name.split()[0] for move in monster.moves])
        self._lost = np.zeros((len(CAUSES), self.num_envs))

    def step(self, actions: Ints) -> tuple[Floats, Floats, Bools, Bools, dict[str, Any]]:
        self._lost[:, self._ended] = 0
        observations, rewards, terminated, truncated, info = super().step(actions)
        hurt = np.flatnonzero(self.trackers.views["lost"])
        early = self.fights["hunter"]["hit_at"][hurt] <= OPENING
        causes = np.where(early, "opening", self._causes[self.fights["move"][hurt]])
        for lost, cause in zip(self._lost, CAUSES, strict=True):
            lost[hurt] += self.trackers.views["lost"][hurt] * (causes == cause)
        if self._oracle:
            hidden = self.fights["move"], self.fights["frame"]
            observations = np.column_stack([observations, *hidden])
        info |= zip(CAUSES, self._lost.copy(), strict=True)
        return observations, rewards, terminated, truncated, info


def at_random(views: Records, legal: Bools, random: np.random.Generator) -> Ints:
    actions: Ints = (random.random(legal.shape) * legal).argmax(axis=1)
    return actions


def forward(views: Records, legal: Bools) -> Ints:
    return np.full(len(views), FRONT)


def circling(views: Records, legal: Bools) -> Ints:
    """Sidestep between 4 and 5.3 blocks out, the best of five rings that were tried on Tigrex."""
    rules = [views["distance"] > 5.3, views["distance"] < 4, legal[:, LEFT]]
    return np.select(rules, [FRONT, BACK, LEFT], RIGHT)


def scripted(script: Script, monster: Monster, attack: str) -> Summary:
    hunter = load_hunter("six-state", attack=attack)
    arenas, tally = Watched(FIGHTS, monster=monster, hunter=hunter, oracle=False), Tally()
    _, info = arenas.reset(seed=0)
    playing, steps = np.ones(FIGHTS, bool), 0
    while playing.any():
        actions = script(arenas.trackers.views, info["action_mask"].astype(bool))
        _, _, terminated, truncated, info = arenas.step(actions)
        steps += 1
        if count := int((ended := playing & (terminated | truncated)).sum()):
            figures = {name: info[name][ended] for name in (*FIGURES, *CAUSES)}
            tally.finish_many(np.zeros(count), np.full(count, steps), figures)
            playing &= ~ended
    return tally.summary()


def learned(
    server: str,
    seed: int,
    monster: Monster,
    hunter: Hunter,
    delays: tuple[int, ...] = (0,),
    oracle: bool = False,
) -> Iterator[Summary]:
    """Train as `qport arena` does, and evaluate with each delay."""
    game = arena_game(monster, hunter)
    if oracle:
        hidden: Features = {"move": len(monster.moves), "frame": list(range(5, 86, 5))}
        game = replace(game, features={**game.features, **hidden})
    watched = partial(Watched, monster=monster, hunter=hunter, oracle=oracle)
    game = replace(game, make_vector=watched) if oracle else game
    options = GameOptions(server=server, fresh=True, settings=Settings(seed=seed))
    config = config_for(game, options)
    game.play(config, Tally(steps=game.steps))
    for delay in delays:
        figures = FIGURES | dict.fromkeys(CAUSES, "")
        test = replace(game, make_vector=partial(watched, delay=delay), figures=figures, games=1000)
        test.play(replace(config, evaluate=True), tally := Tally(FIGHTS))
        yield tally.summary()


def fewest_decisions(monster: Monster, attack: str) -> int:
    """Against a monster that stands still."""
    fight, decisions = Fight(replace(monster, moves=monster.moves[-1:])), 0
    while fight.facts().monster.life > 0:
        if decisions % max(1, math.ceil(ATTACKS[attack].wait / DECISION_TICKS)) == 0:
            fight.swing()
        fight.tick(DECISION_TICKS)
        decisions += 1
    return decisions


def row(hunter: str, attack: str, summary: Summary) -> None:
    mean = summary.figures
    causes = " / ".join(f"{mean[cause]:.1f}" for cause in CAUSES)
    cells = f"{mean['kill']:.1%} | {mean['flawless']:.1%} | {mean['life_lost']:.1f}"
    click.echo(f"| {hunter} | {attack} | {cells} | {summary.median_steps:g} | {causes} |")


def heading(title: str) -> None:
    columns = "hunter", "attack", "kills", "flawless", "life lost", "decisions", " / ".join(CAUSES)
    click.echo(f"\n{title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


Train = Callable[..., Iterator[Summary]]


def simple_hunters(monster: Monster, train: Train) -> None:
    fewest = {attack: fewest_decisions(monster, attack) for attack in ("always", "charged")}
    heading(f"{monster.name}: simple hunters. Decisions to kill it if it stood still: {fewest}")
    random = partial(at_random, random=np.random.default_rng(0))
    scripts: dict[str, Script] = {"random": random, "forward": forward, "circling": circling}
    for attack in ATTACKS:
        for name, script in scripts.items() if attack in fewest else ():
            row(name, attack, scripted(script, monster, attack))
        row("six-state", attack, *train(load_hunter("six-state", attack=attack)))


def experts(monster: Monster, train: Train) -> None:
    heading(f"{monster.name}: the expert, with its default training")
    delays = 0, 1, 2, 3
    for delay, summary in zip(
        delays, train(load_hunter("expert", monster.name), delays), strict=True
    ):
        row(f"expert, {delay} ticks late" if delay else "expert", "charged", summary)
    row("expert", "always", *train(load_hunter("expert", monster.name, "always")))
    if "tells" in expert.RECIPES[monster.name].groups:
        blind = load_hunter("expert", monster.name, without=["tells"])
        row("oracle", "charged", *train(blind, oracle=True))


def feature_groups(monster: Monster, train: Train) -> None:
    recipe, steps = expert.RECIPES[monster.name], 4_000_000
    heading(f"{monster.name}: adding one group of features at a time, with {steps:,} steps each")
    groups = list(recipe.groups)
    for count, name in enumerate(["three distances", *(f"+ {group}" for group in groups)]):
        hunter = load_hunter("expert", monster.name, without=groups[count:])
        row(name, "charged", *train(replace(hunter, steps=steps)))


PARTS = {"simple": simple_hunters, "expert": experts, "groups": feature_groups}


@click.command(help=__doc__)
@click.option("--monster", "monsters", type=click.Choice(list(MONSTERS)), multiple=True)
@click.option("--part", "parts", type=click.Choice(list(PARTS)), multiple=True)
@click.option("--seed", default=1)
def main(monsters: tuple[str, ...], parts: tuple[str, ...], seed: int) -> None:
    with private_server() as server:
        for name in monsters or MONSTERS:
            for part in parts or PARTS:
                PARTS[part](MONSTERS[name], partial(learned, server, seed, MONSTERS[name]))


if __name__ == "__main__":
    main()
