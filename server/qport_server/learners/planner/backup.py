"""Works out one state's values from its outcomes: plain for playing well, optimistic for exploring.

Each is summed afresh from the model, so no rounding error outlives its cause.
"""

import math

from qport_api.columns import Floats
from qport_api.jit import inlined
from qport_api.snapshots import VALUES, VISITS
from qport_server.learners.base import LARGEST
from qport_server.learners.planner.model import BARRED, ENDLESS, OPTIMISTIC_VALUES, Model
from qport_server.learners.planner.optimism import optimism_bonus
from qport_server.learners.planner.queue import set_priority
from qport_server.storage.arrays import Marks, touch

# A path that pays more often than there are states has a cycle. Past this, it is taken to have.
_MOST_PAYMENTS = 32
# The imagined ending of an endless income has half its weight after this many real visits.
_FADING_VISITS = 20
# In a game where every action is random, a change below this share of a value is lost in noise.
_TOLERANCE = 4e-4
_MOST_RANKS = 16
# A backup is one planning step, and one more for each this many outcomes, or actions, it reads.
_OUTCOMES_A_STEP, _ACTIONS_A_STEP = 4, 32


@inlined
def back_up(cells: Floats, marks: Marks, model: Model, state: int) -> float:
    """Update the state, and queue its predecessors if it moved. Return the planning steps taken."""
    totals, row, actions = model.totals[0], model.states[state], cells.shape[2]
    worst, payments, reads = 0.0, row.payments, 0
    for action in range(actions):
        if cells[state, VISITS, action]:
            action_payments, outcomes = _back_up_action(cells, model, state, action)
            worst = min(worst, cells[state, VALUES, action])
            payments, reads = max(payments, action_payments), reads + outcomes
    # The greedy policy never prefers an untried action, even where all that it tried costs.
    for action in range(actions):
        if not cells[state, VISITS, action]:
            cells[state, VALUES, action] = worst
            cells[state, OPTIMISTIC_VALUES, action] = totals.untried_value
    row.epoch = totals.epoch
    touch(marks, state)
    touch(model.state_marks, state)
    _set_priority(model, state, 0.0)

    value = _expected_best(cells[state, VALUES], cells[state, BARRED], row.arrivals)
    optimistic = _expected_best(cells[state, OPTIMISTIC_VALUES], cells[state, BARRED], row.arrivals)
    tolerance = max(_TOLERANCE * totals.noise, 1e-12)
    change = max(
        _change(value, row.value, tolerance), _change(optimistic, row.optimistic_value, tolerance)
    )
    if payments != row.payments:
        change = LARGEST
    if change:
        row.value, row.optimistic_value, row.payments = value, optimistic, payments
        reads += _queue_predecessors(cells, model, state, change)
    return float(1 + reads / _OUTCOMES_A_STEP + actions // _ACTIONS_A_STEP)


@inlined
def raise_priority(model: Model, state: int, change: float) -> None:
    _set_priority(model, state, min(model.priorities[state] + change, LARGEST))


@inlined
def _set_priority(model: Model, state: int, priority: float) -> None:
    if model.priorities[state] != priority:
        model.priorities[state] = priority
        touch(model.priority_marks, state)
        set_priority(model.queue, state, priority)


@inlined
def _back_up_action(cells: Floats, model: Model, state: int, action: int) -> tuple[int, int]:
    """Return the most payments that can follow the action, and how many outcomes it has."""
    totals, visits = model.totals[0], cells[state, VISITS, action]
    value, optimistic, payments, outcomes = 0.0, 0.0, 0, 0
    number = model.graph.first_outcome[state, action]
    while number:
        outcome = model.outcomes[number]
        following, chance = model.states[outcome.next_state], outcome.count / visits
        value += chance * (outcome.reward + model.discount * following.value)
        optimistic += chance * (outcome.reward + model.discount * following.optimistic_value)
        if outcome.next_state:
            payments = max(payments, following.payments + (outcome.reward > 0))
        number, outcomes = model.graph.links[number].same_action, outcomes + 1
    # A few visits cannot show that a cycle pays for ever: its way out may not have come up yet.
    # So each action that leads to one gets an imagined visit, which ends the game with nothing.
    if payments > min(totals.states, _MOST_PAYMENTS):
        payments, imagined = ENDLESS, _FADING_VISITS / (_FADING_VISITS + visits - 1)
        value -= max(value, 0.0) * imagined / (visits + imagined)
    optimistic += optimism_bonus(totals, optimistic, visits)
    cells[state, VALUES, action], cells[state, OPTIMISTIC_VALUES, action] = value, optimistic
    return payments, outcomes


@inlined
def _queue_predecessors(cells: Floats, model: Model, state: int, change: float) -> int:
    """Return how many outcomes lead to the state."""
    number, outcomes = model.graph.ways_in[state].first, 0
    while number:
        outcome = model.outcomes[number]
        chance = outcome.count / cells[outcome.state, VISITS, outcome.action]
        raise_priority(model, outcome.state, chance * change)
        number, outcomes = model.graph.links[number].same_next_state, outcomes + 1
    return outcomes


@inlined
def _change(new: float, old: float, tolerance: float) -> float:
    change = abs(new - old)
    return change if change > tolerance * abs(new) else 0.0


@inlined
def _expected_best(values: Floats, barred: Floats, arrivals: int) -> float:
    """The best value among the legal actions, where each is legal as often as it has been."""
    total, unmet, ceiling = 0.0, 1.0, math.inf
    for _ in range(_MOST_RANKS):
        best, all_barred = -math.inf, 1.0
        for action in range(len(values)):
            value = values[action]
            if best <= value < ceiling and (barred[action] < arrivals or not barred[action]):
                share = barred[action] / arrivals if barred[action] else 0.0
                best, all_barred = value, share * (all_barred if value == best else 1.0)
        if best == -math.inf:
            break
        total += unmet * (1 - all_barred) * best
        unmet, ceiling = unmet * all_barred, best
        if not unmet:
            return total
    return total / (1 - unmet) if unmet < 1 else 0.0
