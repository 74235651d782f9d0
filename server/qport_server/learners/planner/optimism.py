"""How far the planner's exploring values are raised above what its model says.

The scale comes from the rewards and values seen, so no constant here has a unit.
"""

from typing import Any

from qport_api.jit import inlined

# Each action gets this many imagined visits worth the optimistic return, if all are random.
_IMAGINED_VISITS = 1.5
# Where rewards add up to more than the best one, there may be a better run of them.
_HEADROOM = 1.5
# A prize that has not been found may be worth this many times the cost of the way to it.
_PRIZE_PER_COST = 10.0
# The way to the farthest state costs about this many times what a typical one has yet to pay.
_COST_MARGIN = 4.0
# Until a reward sets the scale, any optimism above zero explores alike.
_LEAST_RETURN = 1e-200
# A new epoch has every state planned again, so a smaller change of scale is passed over.
_SMALLEST_CHANGE = 0.1


@inlined
def optimism_bonus(totals: Any, value: float, visits: float) -> float:
    imagined = _IMAGINED_VISITS * totals.noise
    bonus: float = max(0.0, totals.optimistic_return - value) * imagined / (visits + imagined)
    return bonus


@inlined
def rescale(totals: Any) -> None:
    """Start a new epoch if the scale no longer fits the totals."""
    noise = (totals.surprises + 1) / (totals.repeats + 1)
    best, lowest = totals.best_reward, totals.lowest_value
    # Costs that can be avoided show in no value, and would stop all exploring if they outweighed
    # the rewards. Those that cannot be avoided make values negative, and zero optimistic enough.
    unavoidable_cost = -totals.negative_values / max(1, totals.states)
    avoidable_cost = totals.highest_cost_to_reach - best - _COST_MARGIN * unavoidable_cost
    optimistic_return = max(
        best + _HEADROOM * max(0.0, totals.highest_value - best),
        _PRIZE_PER_COST * avoidable_cost,
        _LEAST_RETURN,
    )
    # One try tells less in a noisy game, so it is worth a shorter detour.
    untried_value = (3 - 1.5 * noise) * max(optimistic_return, -lowest)
    if (
        _differ(noise, totals.noise)
        or _differ(optimistic_return, totals.optimistic_return)
        or _differ(untried_value, totals.untried_value)
    ):
        totals.noise, totals.optimistic_return = noise, optimistic_return
        totals.untried_value = untried_value
        totals.epoch += 1


@inlined
def _differ(new: float, old: float) -> bool:
    return abs(new - old) > _SMALLEST_CHANGE * new
