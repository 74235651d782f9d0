"""Eligibility traces: each running episode remembers its last steps, newest first.

A step is kept as one number, state * actions + action. A place that holds 0 is empty.
"""

from qport_api.columns import Floats
from qport_api.jit import inlined
from qport_api.v1.learner_pb2 import Settings
from qport_server.learners.loop import Step

LONGEST = 64
# Steps further back would cost time and disk, and learn next to nothing.
_FAINTEST = 0.001


def length(settings: Settings) -> int:
    decay = settings.discount * settings.trace_decay
    return sum(decay**age >= _FAINTEST for age in range(LONGEST))


@inlined
def remember(trace: Floats, step: Step, actions: int, replacing: bool) -> int:
    """Add the step to its episode's trace, and return how many places of it are eligible.

    A `replacing` trace forgets an earlier step with the same state and action.
    """
    newest, places = step.state * actions + step.action, len(trace) if step.game else 1
    carried = float(newest)
    for place in range(places):
        trace[place], carried = carried, trace[place]
        if replacing and carried == newest:
            carried = 0.0
    return places
