"""What the planner knows of a game: for each state and action, where it led and how often."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qport_api.columns import Floats
from qport_api.jit import compiled, inlined
from qport_server.storage.arrays import Marks

# The further layers of the cells. A hope is a value with optimism added, for exploring.
LAYERS = ("hopes", "reward", "value_ahead", "hope_ahead", "barred")
(
    HOPES,
    REWARD,  # The mean reward.
    VALUE_AHEAD,  # The mean of the values that the next states last announced.
    HOPE_AHEAD,
    BARRED,  # On how many arrivals in the state the action was not legal.
) = range(2, 7)

# A state's row. A change in its value or hope waits in the queue until it is announced.
STATE_COLUMNS = ("arrivals", "value", "hope", "announced_value", "announced_hope", "priority")
ARRIVALS, VALUE, HOPE, ANNOUNCED_VALUE, ANNOUNCED_HOPE, PRIORITY = range(6)

# An outcome's row. Outcomes are numbered from 1, and a terminated one leads to state 0.
OUTCOME_COLUMNS = ("state", "action", "next_state", "count")
STATE, ACTION, NEXT_STATE, COUNT = range(4)

TOTAL_COLUMNS = (
    "states", "outcomes", "best_reward", "repeats", "surprises",
    "doubt", "luck", "promise", "surveyed", "highest", "lowest",
    "unfinished", "value_change", "hope_change",
)  # fmt: skip
(
    STATES,
    OUTCOMES,
    BEST_REWARD,
    REPEATS,  # Early repeats of an action in a state,
    SURPRISES,  # and how many of them showed it to be random.
    DOUBT,  # The share of surprises, as last surveyed.
    LUCK,  # What an imagined visit is worth.
    PROMISE,  # What an untried action is worth.
    SURVEYED,  # The state that the survey has reached,
    HIGHEST,  # and the extreme values that it has met on this lap.
    LOWEST,
    UNFINISHED,  # The next outcome that has yet to hear an announcement,
    VALUE_CHANGE,  # and what it will hear.
    HOPE_CHANGE,
) = range(len(TOTAL_COLUMNS))

# An outcome's links: two children in its action's tree, and the next older way into its next state.
EARLIER = 2
Links = NDArray[np.int32]


class Model(NamedTuple):
    # Stored.
    states: Floats
    state_marks: Marks
    outcomes: Floats
    outcome_marks: Marks
    totals: Floats
    # Rebuilt from those. By state: the root of each action's tree, then the newest way in.
    heads: Links
    links: Links
    queue: Floats
    # Settings.
    discount: float
    planning_steps: int


@inlined
def find_or_link(
    outcomes: Floats, heads: Links, links: Links, state: int, action: int, next_state: int, new: int
) -> int:
    """Return the outcome's number. If it has none yet, it is linked in as `new`.

    The tree branches on the bits of the next state, so no search takes more than 32 turns.
    """
    parent, side, bits, outcome = 0, 0, next_state, int(heads[state, action])
    while outcome:
        if outcomes[outcome, NEXT_STATE] == next_state:
            return outcome
        parent, side, bits = outcome, bits & 1, bits >> 1
        outcome = int(links[parent, side])
    if parent:
        links[parent, side] = new
    else:
        heads[state, action] = new
    links[new, EARLIER], heads[next_state, -1] = heads[next_state, -1], new
    return new


@compiled
def link_all(outcomes: Floats, heads: Links, links: Links) -> None:
    for outcome in range(1, len(outcomes)):
        row = outcomes[outcome]
        state, action, next_state = int(row[STATE]), int(row[ACTION]), int(row[NEXT_STATE])
        find_or_link(outcomes, heads, links, state, action, next_state, outcome)
