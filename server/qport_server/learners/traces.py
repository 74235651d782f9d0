"""Eligibility traces: each running episode remembers its last steps, newest first.

A step is kept as one number, state * actions + action. A place that holds 0 is empty.
"""

from qport_server.learners.base import Step, lean

LENGTH = 64


@lean
def remember(step: Step, actions: int, decay: float, replacing: bool) -> int:
    """Add the step to its episode's trace, and return how many places of it are eligible.

    A `replacing` trace forgets an earlier step with the same state and action.
    """
    trace, newest = step.memory, step.state * actions + step.action
    carried, places, eligibility = float(newest), 0, 1.0
    while places < (LENGTH if step.game else 1) and eligibility > 1e-9:
        trace[places], carried = carried, trace[places]
        if replacing and carried == newest:
            carried = 0.0
        places += 1
        eligibility *= decay
    return places
