"""Eligibility traces: each running episode remembers its last steps, newest first.

A step is kept as one number, state * actions + action. A place that holds 0 is empty.
"""

from qport_api.compiler import inlined
from qport_server.learners.base import Step

LENGTH = 64
# Steps further back would cost time and disk, and learn next to nothing.
_FAINTEST = 0.001


@inlined
def remember(step: Step, actions: int, decay: float, replacing: bool) -> int:
    """Add the step to its episode's trace, and return how many places of it are eligible.

    A `replacing` trace forgets an earlier step with the same state and action.
    """
    trace, newest = step.memory, step.state * actions + step.action
    carried, places, eligibility = float(newest), 0, 1.0
    while places < (LENGTH if step.game else 1) and eligibility >= _FAINTEST:
        trace[places], carried = carried, trace[places]
        if replacing and carried == newest:
            carried = 0.0
        places += 1
        eligibility *= decay
    return places
