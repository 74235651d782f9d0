"""What the planner knows of a game: for each state and action, where it led and how often."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qport_api.columns import Floats
from qport_api.jit import compiled, inlined
from qport_server.storage.arrays import Marks

Records = NDArray[Any]

# The further layers of the cells. "barred" counts the arrivals on which an action was not legal.
LAYERS = ("optimistic_values", "barred")
OPTIMISTIC_VALUES, BARRED = 2, 3

STATE = np.dtype(
    [
        # As its predecessors were last told them.
        ("value", "f8"),
        ("optimistic_value", "f8"),
        # The most rewards that any path from here collects without ending the game, or ENDLESS.
        ("payments", "i8"),
        # The `epoch` of the totals at its last backup, or 0 before its first.
        ("epoch", "i8"),
        ("arrivals", "i8"),
        # The costs along the path that first led here.
        ("cost_to_reach", "f8"),
    ]
)
ENDLESS = 1_000

# Outcomes are numbered from 1, and a terminated one leads to state 0. `reward` is a mean.
OUTCOME = np.dtype(
    [("state", "i4"), ("action", "i4"), ("next_state", "i8"), ("count", "i8"), ("reward", "f8")]
)

TOTALS = np.dtype(
    [
        ("states", "i8"),
        ("outcomes", "i8"),
        ("best_reward", "f8"),
        ("highest_cost_to_reach", "f8"),
        # Early repeats of an action in a state, and how many of them showed it to be random.
        ("repeats", "i8"),
        ("surprises", "i8"),
        # The scale of optimism, which holds for one epoch. `noise` is the share of surprises.
        ("epoch", "i8"),
        ("noise", "f8"),
        ("optimistic_return", "f8"),
        ("untried_value", "f8"),
        # The state that the survey has reached, and the values of its lap so far: the extremes,
        # and the sum of those below zero.
        ("surveyed", "i8"),
        ("highest_value", "f8"),
        ("lowest_value", "f8"),
        ("negative_values", "f8"),
        # Planning steps that were taken ahead of their allowance.
        ("debt", "f8"),
    ]
)

# For an outcome: the next of the same action, and the next into the same state. An action's
# outcomes are also a tree that branches on the bits of the next state, for finding one quickly.
LINKS = np.dtype([("same_action", "i4"), ("same_next_state", "i4"), ("children", "i4", 2)])
# For a state: the first outcome that leads to it, and how many lead to or from it.
WAYS_IN = np.dtype([("first", "i4"), ("degree", "i4")])


class Graph(NamedTuple):
    """Links between outcomes. They follow from the outcomes' order, and so are not stored."""

    first_outcome: NDArray[np.int32]  # states x actions
    ways_in: Records
    links: Records


class Model(NamedTuple):
    """All that planning reads and writes besides the cells."""

    states: Records
    state_marks: Marks
    outcomes: Records
    outcome_marks: Marks
    # By state, how far its successors have moved since its last backup. `queue` orders them.
    priorities: Floats
    priority_marks: Marks
    queue: Floats
    totals: Records  # One row.
    graph: Graph
    discount: float
    planning_steps: int


def new_graph(outcomes: Records, used: int, *, states: int, actions: int) -> Graph:
    """Link the first `used` rows of `outcomes`, with room for the rest."""
    graph = Graph(
        first_outcome=np.zeros((states, actions), np.int32),
        ways_in=np.zeros(states, WAYS_IN),
        links=np.zeros(len(outcomes), LINKS),
    )
    _link_all(graph, outcomes, used)
    return graph


@inlined
def find_or_link(graph: Graph, outcomes: Records, new: int) -> int:
    """Return the number of an earlier outcome that equals row `new`, or else link that row in."""
    state, action = outcomes[new].state, outcomes[new].action
    next_state, links = outcomes[new].next_state, graph.links
    first = outcome = int(graph.first_outcome[state, action])
    parent, side, bits = 0, 0, int(next_state)
    while outcome:
        if outcomes[outcome].next_state == next_state:
            return outcome
        parent, side, bits = outcome, bits & 1, bits >> 1
        outcome = int(links[parent].children[side])
    if first:
        links[parent].children[side] = new
        links[new].same_action, links[first].same_action = links[first].same_action, new
    else:
        graph.first_outcome[state, action] = new
    ways_in = graph.ways_in[next_state]
    links[new].same_next_state, ways_in.first = ways_in.first, new
    ways_in.degree += 1
    graph.ways_in[state].degree += 1
    return new


@compiled
def _link_all(graph: Graph, outcomes: Records, used: int) -> None:
    for outcome in range(1, used):
        find_or_link(graph, outcomes, outcome)
