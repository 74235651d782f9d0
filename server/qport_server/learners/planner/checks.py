"""Checks a model that came from a file. Compiled code trusts its numbers as places and shares."""

from collections.abc import Mapping

import numpy as np

from qport_api.columns import Floats
from qport_api.snapshots import VISITS
from qport_server.learners.base import LARGEST_COUNT
from qport_server.learners.planner.model import BARRED, ENDLESS


def check_model(cells: Floats, columns: Mapping[str, Floats]) -> None:
    """Raise ValueError unless these columns, named as in an export, can go with these cells."""
    last_state, actions = len(cells) - 1, cells.shape[2]
    rows = len(columns["states.value"]), len(columns["queue.priority"])
    if rows != (last_state, last_state) or len(columns["totals.states"]) != 1:
        raise ValueError('"states" and "queue" must have a row for each state, and "totals" one')
    states, outcomes = columns["totals.states"][0], len(columns["outcomes.count"])
    whole_numbers = {
        "totals.states": (0, last_state),
        "totals.outcomes": (outcomes, outcomes),
        "totals.repeats": (0, LARGEST_COUNT),
        "totals.surprises": (0, columns["totals.repeats"][0]),
        "totals.epoch": (1, LARGEST_COUNT),
        "totals.surveyed": (0, states),
        "outcomes.state": (1, states),
        "outcomes.action": (0, actions - 1),
        "outcomes.next_state": (0, states),
        "outcomes.count": (1, LARGEST_COUNT),
        "states.payments": (0, ENDLESS),
        "states.epoch": (0, LARGEST_COUNT),
        "states.arrivals": (0, LARGEST_COUNT),
        "barred": (0, LARGEST_COUNT),
    }
    for name, (lowest, highest) in whole_numbers.items():
        numbers = cells[:, BARRED] if name == "barred" else columns[name]
        wrong = numbers[(numbers < lowest) | (numbers > highest) | (numbers % 1 != 0)]
        if len(wrong):
            rule = f"whole numbers from {lowest:,.0f} to {highest:,.0f}"
            raise ValueError(f"{name!r} has {wrong[0]:g}, but must hold {rule}")
    if not 0 <= columns["totals.noise"][0] <= 1 or (columns["queue.priority"] < 0).any():
        raise ValueError("the noise must be from 0 to 1, and no priority may be negative")

    pairs = (columns["outcomes.state"] * actions + columns["outcomes.action"]).astype(np.int64)
    counted = np.bincount(pairs, columns["outcomes.count"], len(cells) * actions)
    if (counted != cells[:, VISITS].ravel()).any():
        raise ValueError("the counts of an action's outcomes must add up to its visits")
    if len(np.unique(np.column_stack([pairs, columns["outcomes.next_state"]]), axis=0)) < outcomes:
        raise ValueError("an outcome is listed twice")
