"""Settings that move in a straight line as a table learns."""

import numpy as np

from qport_api.columns import Floats
from qport_api.jit import inlined
from qport_api.v1.learner_pb2 import Schedule, Settings

LEARNING_RATE, EPSILON, DISCOUNT = range(3)


def schedules_of(settings: Settings) -> Floats:
    """Return a row for each setting above: its start, its end, and the steps between them."""
    pairs = (
        (settings.learning_rate, settings.learning_rate_schedule),
        (settings.epsilon, settings.epsilon_schedule),
        (settings.discount, Schedule()),
    )
    return np.array(
        [(start, plan.end if plan.steps else start, plan.steps) for start, plan in pairs]
    )


@inlined
def scheduled(schedules: Floats, setting: int, steps: float) -> float:
    """Return a setting's value after this many transitions."""
    start, end, length = schedules[setting, 0], schedules[setting, 1], schedules[setting, 2]
    value: float = end if steps >= length else start + (end - start) * (steps / length)
    return value
