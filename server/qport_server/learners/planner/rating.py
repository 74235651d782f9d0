"""Rates a state's actions from the model: by value for playing well, and by hope for exploring.

Hope is scaled by the rewards and values seen, so no constant here has a unit.
"""

import math

from qport_api.columns import Floats
from qport_api.jit import inlined
from qport_server.learners.loop import VALUES, VISITS
from qport_server.learners.planner import model as m
from qport_server.learners.planner.queue import set_priority
from qport_server.storage.arrays import Marks, touch

# Each action gets this many imagined lucky visits, in a game where every action is random.
_IMAGINED_VISITS = 1.5
# In such a game, a change of less than this share of a value is lost in the noise.
_TOLERANCE = 4e-4
# Until a reward sets the scale, any hope above zero explores alike.
_LEAST_HOPE = 1e-200
_MOST_RANKS = 16


@inlined
def rate(cells: Floats, marks: Marks, model: m.Model, state: int) -> None:
    """Bring the state's values and hopes up to date, and queue it if they moved."""
    states, totals = model.states, model.totals
    imagined, worst, changed = _IMAGINED_VISITS * totals[m.DOUBT], 0.0, False
    for action in range(cells.shape[2]):
        visits, hope = cells[state, VISITS, action], max(totals[m.PROMISE], _LEAST_HOPE)
        if visits:
            reward = cells[state, m.REWARD, action]
            value = reward + model.discount * cells[state, m.VALUE_AHEAD, action]
            hope = reward + model.discount * cells[state, m.HOPE_AHEAD, action]
            hope += max(0.0, totals[m.LUCK] - hope) * imagined / (visits + imagined)
            changed |= cells[state, VALUES, action] != value
            cells[state, VALUES, action], worst = value, min(worst, value)
        changed |= cells[state, m.HOPES, action] != hope
        cells[state, m.HOPES, action] = hope
    # The greedy policy never prefers an untried action, even where all that it tried costs.
    for action in range(cells.shape[2]):
        if not cells[state, VISITS, action]:
            cells[state, VALUES, action] = worst
    if changed:
        touch(marks, state)

    value = _expected_best(cells, state, VALUES, states[state, m.ARRIVALS])
    hope = _expected_best(cells, state, m.HOPES, states[state, m.ARRIVALS])
    if value != states[state, m.VALUE] or hope != states[state, m.HOPE]:
        tolerance = max(_TOLERANCE * totals[m.DOUBT], 1e-12)
        priority = max(
            _news(value, states[state, m.ANNOUNCED_VALUE], tolerance),
            _news(hope, states[state, m.ANNOUNCED_HOPE], tolerance),
        )
        states[state, m.VALUE], states[state, m.HOPE] = value, hope
        states[state, m.PRIORITY] = priority
        set_priority(model.queue, state, priority)
        touch(model.state_marks, state)


@inlined
def next_to_survey(states: Floats, totals: Floats) -> int:
    """Walk the states in a ring, so that new optimism reaches all. Each lap renews its scale."""
    if totals[m.SURVEYED] >= totals[m.STATES]:
        best = totals[m.BEST_REWARD]
        # Where rewards add up to more than the best one, there may be a better run of them.
        luck = max(best + 1.5 * max(0.0, totals[m.HIGHEST] - best), _LEAST_HOPE)
        _renew(totals, m.LUCK, luck)
        _renew(totals, m.PROMISE, 3 * max(luck, -totals[m.LOWEST]))
        _renew(totals, m.DOUBT, (totals[m.SURPRISES] + 1) / (totals[m.REPEATS] + 1))
        totals[m.SURVEYED] = totals[m.HIGHEST] = totals[m.LOWEST] = 0
    totals[m.SURVEYED] += 1
    state = int(totals[m.SURVEYED])
    totals[m.HIGHEST] = max(totals[m.HIGHEST], states[state, m.VALUE])
    totals[m.LOWEST] = min(totals[m.LOWEST], states[state, m.VALUE])
    return state


@inlined
def _renew(totals: Floats, which: int, value: float) -> None:
    """Every state is planned again after a change, so a small one is passed over."""
    if abs(value - totals[which]) > 0.1 * value:
        totals[which] = value


@inlined
def _news(now: float, announced: float, tolerance: float) -> float:
    change = abs(now - announced)
    return change if change > tolerance * abs(now) else 0.0


@inlined
def _expected_best(cells: Floats, state: int, layer: int, arrivals: float) -> float:
    """The best rating among the legal actions, where each is legal as often as it has been."""
    total, unmet, ceiling = 0.0, 1.0, math.inf
    for _ in range(_MOST_RANKS):
        best, all_barred = -math.inf, 1.0
        for action in range(cells.shape[2]):
            rating, barred = cells[state, layer, action], cells[state, m.BARRED, action]
            if best <= rating < ceiling and (barred < arrivals or not barred):
                share = barred / arrivals if barred else 0.0
                best, all_barred = rating, share * (all_barred if rating == best else 1.0)
        if best == -math.inf:
            break
        total += unmet * (1 - all_barred) * best
        unmet, ceiling = unmet * all_barred, best
        if not unmet:
            return total
    return total / (1 - unmet) if unmet < 1 else 0.0
