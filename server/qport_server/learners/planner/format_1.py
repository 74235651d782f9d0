"""Reads a planner's table as qport 0.1.0 stored and exported it.

Its counts are sound, and are kept. Its values could be far off, and are left to be planned again.
"""

from collections.abc import Mapping

import numpy as np

from qport_api.columns import Floats
from qport_api.snapshots import VISITS
from qport_server.learners.base import LARGEST
from qport_server.learners.planner.model import OUTCOME, STATE, TOTALS, Records
from qport_server.storage.arrays import TrackedArrays

LAYERS = ("values", "visits", "hopes", "reward", "value_ahead", "hope_ahead", "barred")
# The columns that are kept, with their places in the stored rows.
_KEPT = {
    "states": {"arrivals": 0},
    "outcomes": {"state": 0, "action": 1, "next_state": 2, "count": 3},
    "totals": {"states": 0, "outcomes": 1, "best_reward": 2, "repeats": 3, "surprises": 4},
}
_WIDTHS = {"states": 6, "outcomes": 4, "totals": 14}


def take_stored(arrays: TrackedArrays, actions: int) -> tuple[Floats, dict[str, Floats]]:
    """Remove the planner's arrays, and return its cells and columns as an export holds them."""
    cells = arrays.open("cells", (len(LAYERS), actions), np.float64).used
    rows = {
        name: arrays.open(f"planner {name}", (width,), np.float64).used
        for name, width in _WIDTHS.items()
    }
    for name in ("cells", *(f"planner {name}" for name in rows)):
        del arrays.by_name[name]
    outcomes = int(rows["totals"][0, _KEPT["totals"]["outcomes"]])
    rows["outcomes"] = rows["outcomes"][1 : outcomes + 1]
    rows["states"] = np.pad(rows["states"], ((0, len(cells)), (0, 0)))[1 : len(cells)]
    return cells, {
        f"{name}.{column}": rows[name][:, place]
        for name, places in _KEPT.items()
        for column, place in places.items()
    }


def upgraded_columns(cells: Floats, old: Mapping[str, Floats]) -> dict[str, Floats]:
    """Return today's columns, with every value zero and every state queued."""
    kept = [f"{name}.{column}" for name, places in _KEPT.items() for column in places]
    if missing := min(kept - old.keys(), default=None):
        raise ValueError(f"the column {missing!r} is missing")
    lengths = {"states": len(cells) - 1, "outcomes": len(old["outcomes.count"]), "totals": 1}
    columns = {
        f"{name}.{column}": np.zeros(lengths[name])
        for name, dtype in {"states": STATE, "outcomes": OUTCOME, "totals": TOTALS}.items()
        for column in dtype.names or ()
    }
    columns["totals.epoch"] += 1
    columns["queue.priority"] = np.full(lengths["states"], LARGEST)
    return columns | {name: old[name] for name in kept}


def outcome_rewards(cells: Floats, outcomes: Records) -> Floats:
    """Share out each action's mean reward, which is all that was stored of its rewards.

    An action that has ended the game is taken to have been paid for that, as at a slippery goal.
    """
    pairs = outcomes["state"], outcomes["action"]
    mean, visits = cells[:, LAYERS.index("reward")][pairs], cells[:, VISITS][pairs]
    ends = outcomes["next_state"] == 0
    endings = np.zeros_like(cells[:, VISITS])
    np.add.at(endings, pairs, outcomes["count"] * ends)
    rewards: Floats = np.where(endings[pairs], ends * mean * (visits / outcomes["count"]), mean)
    return rewards


def costs_to_reach(states: int, outcomes: Records) -> Floats:
    """Add up the costs along the outcomes that first led to each state."""
    costs = np.zeros(states)
    _, first_arrivals = np.unique(outcomes["next_state"], return_index=True)
    for state, _, next_state, _, reward in outcomes[np.sort(first_arrivals)].tolist():
        if next_state > state:
            costs[next_state] = costs[state] + max(0.0, -reward)
    return costs
