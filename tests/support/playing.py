"""Small random games that leave something in every part of a table."""

import math
import random

import qport

ACTIONS = ["left", "right", "wait"]
FEATURES = {"lane": 3, "speed": [-0.5, 0.1, 1 / 3]}
SPEEDS = [
    nearby
    for edge in FEATURES["speed"]
    for nearby in (math.nextafter(edge, -1), edge, math.nextafter(edge, 1))
]
KEYS = [" X O ", "=1+1", "'=quoted", "007", 'say "hi",\nthen; go', "é中\\", "[[[{", "__proto__"]
MASKS = [None, ["left", "wait"], ["right"]]


def observations(features):
    return [{"lane": lane, "speed": x} for lane in range(3) for x in SPEEDS] if features else KEYS


def play(table, features=FEATURES, steps=60, actions=ACTIONS, **options):
    """Play two games in turn, and never in lane 2 or on the last key but one."""
    chance = random.Random(1)
    seen = observations(features)[:18] if features else KEYS[:-2] + KEYS[-1:]
    masks = [None, actions[::2], actions[1:2]]
    options.setdefault("seed", 1)
    with qport.Agent(table, features=features, actions=actions, **options) as agent:
        for step in range(steps):
            game, reward, figures = step % 2, chance.uniform(-1, 1), {"damage": step / 4}
            if step % 11 == 10:
                agent.end(reward, game=game, figures=figures)
            elif step % 17 == 16:
                agent.truncate(chance.choice(seen), reward, game=game, figures=figures)
            elif step == 40:
                agent.abandon(game=game)
            else:
                agent.act(chance.choice(seen), reward, legal=chance.choice(masks), game=game)
