"""A hunter of your own: it watches the lane that the monster would charge down.

    qport arena --hunter examples/lane_hunter.py
    qport arena --hunter examples/lane_hunter.py --evaluate

The same file plays in Minecraft, with `qport malmo --monster barroth --hunter ...`.
"""

from qport.hunt.view import View

# Each feature has a count, if it is a whole number from 0, or the edges that cut it into bins.
FEATURES = {
    "gap": [0.5, 1.2, 2, 2.7, 5],
    "lane": [-5, -3, 0, 3, 5],
    "in_front": 2,
    "running": 2,
}

# When to swing: "close", "always" or "charged".
ATTACK = "charged"


def features(view: View) -> dict[str, float]:
    return {
        "gap": view.gap,
        "lane": view.aside,
        "in_front": view.ahead > 0,
        "running": view.speed > 0.1,
    }


def reward(view: View) -> float:
    """What the last move earned."""
    return view.dealt / 100 - 5 * view.lost - 1
