"""Decisions a second on one core, in the arena alone: fights, features and rewards."""

import time

import numpy as np

from qport.hunt.arena import Arenas
from qport.hunt.hunters import load_hunter
from qport.hunt.monsters import MONSTERS

ROUNDS = 1_000

if __name__ == "__main__":
    print(f"{'monster':<10}{'hunter':<12}{'fights':>7}{'decisions a second':>21}")
    for monster in MONSTERS.values():
        for name in "six-state", "expert":
            for games in 1, 64, 1024:
                arenas = Arenas(games, monster=monster, hunter=load_hunter(name, monster.name))
                arenas.reset(seed=0)
                moves = np.random.default_rng(0).integers(4, size=(ROUNDS, games))
                started = time.process_time()
                for actions in moves:
                    arenas.step(actions)
                speed = moves.size / (time.process_time() - started)
                print(f"{monster.name:<10}{name:<12}{games:>7}{speed:>21,.0f}")
