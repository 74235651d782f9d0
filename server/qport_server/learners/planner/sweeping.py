"""Prioritised sweeping (Moore and Atkeson, 1993): count a step, then back up what it moved most."""

from qport_api.columns import Floats
from qport_api.jit import in_place, inlined
from qport_api.snapshots import VALUES, VISITS
from qport_server.learners.loop import Step
from qport_server.learners.planner.backup import back_up, raise_priority
from qport_server.learners.planner.model import BARRED, OPTIMISTIC_VALUES, Model, find_or_link
from qport_server.learners.planner.optimism import rescale
from qport_server.learners.planner.queue import most_urgent
from qport_server.storage.arrays import Marks, touch

# After this many tries only a new result bears on the noise, so that no favourite drowns the rest.
_TELLING_TRIES = 4
# A state with more outcomes than this, in and out, is not backed up after every step from it.
_HIGHEST_EAGER_DEGREE = 48
# A step can meet two new states, and the survey must gain on that.
_SURVEYED_A_STEP = 4
# The values of a noisy game never settle, and chasing them gains little. So its steps earn only
# this share of their planning steps, once the planning of this many steps has been borrowed.
_LEAST_ALLOWANCE = 1 / 40
_BORROWED_STEPS = 1_000


def update(cells: Floats, marks: Marks, step: Step, model: Model) -> None:
    totals = model.totals[0]
    _count_outcome(cells, step, model)
    if step.next_state:
        legality_moved = _count_arrival(cells, marks, step, model)
        following = model.states[step.next_state]
        if not following.epoch or (legality_moved and _is_cheap(model, step.next_state)):
            back_up(cells, marks, model, step.next_state)
        elif legality_moved:
            change = max(abs(following.value), abs(following.optimistic_value))
            raise_priority(model, step.next_state, change / following.arrivals)

    if cells[step.state, VISITS, step.action] == 1 or _is_cheap(model, step.state):
        back_up(cells, marks, model, step.state)
    else:
        raise_priority(model, step.state, _expected_change(cells, step, model))

    allowance = model.planning_steps * (_LEAST_ALLOWANCE + (1 - totals.noise) ** 4)
    totals.debt = max(0.0, totals.debt - allowance)
    budget = min(model.planning_steps, _BORROWED_STEPS * model.planning_steps - totals.debt)
    taken = _survey(cells, marks, model, budget)
    totals.debt += taken + _sweep(cells, marks, model, budget - taken)


@in_place
def sweep(cells: Floats, marks: Marks, model: Model, budget: float) -> None:
    """Plan without a step."""
    rescale(model.totals[0])
    _sweep(cells, marks, model, budget)


@inlined
def _count_outcome(cells: Floats, step: Step, model: Model) -> None:
    totals = model.totals[0]
    # Looked up from the first unused row, which stays zero unless the outcome is new.
    spare = model.outcomes[totals.outcomes + 1]
    spare.state, spare.action, spare.next_state = step.state, step.action, step.next_state
    number = find_or_link(model.graph, model.outcomes, totals.outcomes + 1)
    if number <= totals.outcomes:
        spare.state = spare.action = spare.next_state = 0
    totals.outcomes = max(totals.outcomes, number)
    totals.states = max(totals.states, step.state, step.next_state)

    outcome, visits = model.outcomes[number], cells[step.state, VISITS, step.action]
    outcome.count += 1
    unheard_of = outcome.count == 1 or step.reward > totals.best_reward
    if visits > 1 and (visits <= _TELLING_TRIES or unheard_of):
        totals.repeats += 1
        totals.surprises += outcome.count < visits or step.reward != outcome.reward
    totals.best_reward = max(totals.best_reward, step.reward)
    outcome.reward += (step.reward - outcome.reward) / outcome.count
    touch(model.outcome_marks, number)


@inlined
def _count_arrival(cells: Floats, marks: Marks, step: Step, model: Model) -> bool:
    """Return whether it changed how often any action has been legal there."""
    totals, row = model.totals[0], model.states[step.next_state]
    if not row.epoch:
        row.cost_to_reach = model.states[step.state].cost_to_reach + max(0.0, -step.reward)
        totals.highest_cost_to_reach = max(totals.highest_cost_to_reach, row.cost_to_reach)
    row.arrivals += 1
    touch(model.state_marks, step.next_state)
    barred, moved = cells[step.next_state, BARRED], False
    for action in range(len(barred)):
        if not step.next_legal[action]:
            barred[action] += 1
            touch(marks, step.next_state)
        if barred[action] and (barred[action] < row.arrivals or row.arrivals == 1):
            moved = True
    return moved


@inlined
def _is_cheap(model: Model, state: int) -> bool:
    cheap: bool = model.graph.ways_in[state].degree <= _HIGHEST_EAGER_DEGREE
    return cheap


@inlined
def _expected_change(cells: Floats, step: Step, model: Model) -> float:
    """The step's larger TD error, times its share of its action's visits."""
    cell, following = cells[step.state, :, step.action], model.states[step.next_state]
    plain = step.reward + model.discount * following.value - cell[VALUES]
    optimistic = step.reward + model.discount * following.optimistic_value - cell[OPTIMISTIC_VALUES]
    change: float = max(abs(plain), abs(optimistic)) / cell[VISITS]
    return change


@inlined
def _survey(cells: Floats, marks: Marks, model: Model, budget: float) -> float:
    """Walk the states in a ring, to measure their values and bring each into the current epoch.

    Return the planning steps taken.
    """
    totals, taken = model.totals[0], 0.0
    for _ in range(_SURVEYED_A_STEP):
        # Half is left for sweeping.
        if taken >= budget / 2:
            break
        if totals.surveyed >= totals.states:
            rescale(totals)
            totals.surveyed = 0
            totals.highest_value = totals.lowest_value = totals.negative_values = 0.0
        totals.surveyed += 1
        row = model.states[totals.surveyed]
        if row.epoch != totals.epoch:
            taken += back_up(cells, marks, model, totals.surveyed)
        totals.highest_value = max(totals.highest_value, row.value)
        totals.lowest_value = min(totals.lowest_value, row.value)
        totals.negative_values += min(0.0, row.value)
    return taken


@inlined
def _sweep(cells: Floats, marks: Marks, model: Model, budget: float) -> float:
    """Back up the most urgent states while the budget lasts. Return the planning steps taken."""
    taken = 0.0
    while taken < budget:
        state = most_urgent(model.queue)
        if not state:
            break
        taken += back_up(cells, marks, model, state)
    return taken
