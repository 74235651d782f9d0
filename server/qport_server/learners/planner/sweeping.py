"""Prioritised sweeping with small backups (van Seijen and Sutton, 2013).

The state whose value moved most announces the change to each action that has led to it. One such
backup costs the same however many outcomes the action has.
"""

from qport_api.columns import Floats
from qport_api.jit import inlined
from qport_server.learners.loop import VISITS, Step
from qport_server.learners.planner import model as m
from qport_server.learners.planner.queue import most_urgent, set_priority
from qport_server.learners.planner.rating import next_to_survey, rate
from qport_server.storage.arrays import Marks, touch

# A step can meet two new states, and the survey must gain on that.
_SURVEYED_A_STEP = 4
# After this many tries only a new result bears on doubt, so that no favourite drowns the rest.
_TELLING_TRIES = 4
# A backup counts as one planning step for each this many actions in the table.
_ACTIONS_A_STEP = 32


def update(cells: Floats, marks: Marks, step: Step, model: m.Model) -> None:
    _count(cells, marks, step, model)
    backups = max(1, model.planning_steps // -(-cells.shape[2] // _ACTIONS_A_STEP))
    # One loop, so that `rate` is compiled once.
    for turn in range(-2 - _SURVEYED_A_STEP, backups):
        if turn >= 0:
            if not model.totals[m.UNFINISHED] and not model.queue[1]:
                break
            state = _back_up(cells, marks, model)
        elif turn >= -_SURVEYED_A_STEP:
            state = next_to_survey(model.states, model.totals)
        else:
            state = step.state if turn % 2 else step.next_state
        if state:
            rate(cells, marks, model, state)


@inlined
def _count(cells: Floats, marks: Marks, step: Step, model: m.Model) -> None:
    """Add the step to the model."""
    states, outcomes, totals = model.states, model.outcomes, model.totals
    state, action, next_state = step.state, step.action, step.next_state
    new = int(totals[m.OUTCOMES]) + 1
    outcome = m.find_or_link(outcomes, model.heads, model.links, state, action, next_state, new)
    outcomes[outcome, m.STATE], outcomes[outcome, m.ACTION] = state, action
    outcomes[outcome, m.NEXT_STATE] = next_state
    outcomes[outcome, m.COUNT] += 1
    touch(model.outcome_marks, outcome)
    totals[m.OUTCOMES] = max(totals[m.OUTCOMES], outcome)
    totals[m.STATES] = max(totals[m.STATES], max(state, next_state))

    cell = cells[state, :, action]
    visits, count = cell[VISITS], outcomes[outcome, m.COUNT]
    unheard_of = count == 1 or step.reward > totals[m.BEST_REWARD]
    if visits > 1 and (visits <= _TELLING_TRIES or unheard_of):
        totals[m.REPEATS] += 1
        totals[m.SURPRISES] += count < visits or step.reward != cell[m.REWARD]
    totals[m.BEST_REWARD] = max(totals[m.BEST_REWARD], step.reward)

    value, hope = states[next_state, m.ANNOUNCED_VALUE], states[next_state, m.ANNOUNCED_HOPE]
    unfinished = int(totals[m.UNFINISHED])
    if outcome <= unfinished and outcomes[unfinished, m.NEXT_STATE] == next_state:
        value, hope = value - totals[m.VALUE_CHANGE], hope - totals[m.HOPE_CHANGE]
    cell[m.REWARD] += (step.reward - cell[m.REWARD]) / visits
    cell[m.VALUE_AHEAD] += (value - cell[m.VALUE_AHEAD]) / visits
    cell[m.HOPE_AHEAD] += (hope - cell[m.HOPE_AHEAD]) / visits

    if next_state:
        states[next_state, m.ARRIVALS] += 1
        touch(model.state_marks, next_state)
        for option in range(cells.shape[2]):
            if not step.next_legal[option]:
                cells[next_state, m.BARRED, option] += 1
                touch(marks, next_state)


@inlined
def _back_up(cells: Floats, marks: Marks, model: m.Model) -> int:
    """Tell one outcome of a change, and return the state that it starts from, or 0.

    An announcement can span steps, so a state with many ways in cannot hold up a reply.
    """
    states, outcomes, totals = model.states, model.outcomes, model.totals
    outcome = int(totals[m.UNFINISHED])
    if not outcome:
        news = most_urgent(model.queue)
        totals[m.VALUE_CHANGE] = states[news, m.VALUE] - states[news, m.ANNOUNCED_VALUE]
        totals[m.HOPE_CHANGE] = states[news, m.HOPE] - states[news, m.ANNOUNCED_HOPE]
        states[news, m.ANNOUNCED_VALUE] = states[news, m.VALUE]
        states[news, m.ANNOUNCED_HOPE] = states[news, m.HOPE]
        states[news, m.PRIORITY] = 0
        set_priority(model.queue, news, 0.0)
        touch(model.state_marks, news)
        outcome = int(model.heads[news, -1])
    state, action = int(outcomes[outcome, m.STATE]), int(outcomes[outcome, m.ACTION])
    if outcome:
        share = outcomes[outcome, m.COUNT] / cells[state, VISITS, action]
        cells[state, m.VALUE_AHEAD, action] += share * totals[m.VALUE_CHANGE]
        cells[state, m.HOPE_AHEAD, action] += share * totals[m.HOPE_CHANGE]
        touch(marks, state)
        totals[m.UNFINISHED] = model.links[outcome, m.EARLIER]
    return state
