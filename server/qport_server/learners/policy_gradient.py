"""A softmax actor-critic, with traces for the actor (Sutton and Barto, 2018, chapter 13).

Its values are the actor's preferences. Where states are aliased the critic cannot tell how good
the next one is, so the traces carry what really followed back to the actions that led there.
"""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from qport_api.columns import Floats
from qport_api.jit import inlined
from qport_api.policy import best_value
from qport_api.snapshots import VALUES, VISITS
from qport_api.v1.learner_pb2 import OpenTableRequest, Settings
from qport_server.capacity import Capacity
from qport_server.learners import traces
from qport_server.learners.loop import Step, in_order
from qport_server.learners.tabular import TabularLearner
from qport_server.storage.arrays import Marks, TrackedArrays, touch

# The critic's value stands at the first action. CHANCES is the policy at the state's last visit.
CRITIC, CHANCES = 2, 3
_STEPS, _SIZE = range(2)
_ERRORS_AVERAGED = 1_000


def update(cells: Floats, marks: Marks, step: Step, prepared: tuple[float, Floats]) -> None:
    trace_decay, errors = prepared
    future = cells[step.next_state, CRITIC, 0]
    error = step.reward + step.discount * future - cells[step.state, CRITIC, 0]
    cells[step.state, CRITIC, 0] += step.learning_rate * error

    actions, total = cells.shape[2], 0.0
    preferences, chances = cells[step.state, VALUES], cells[step.state, CHANCES]
    best = best_value(preferences, step.legal)
    for action in range(actions):
        chances[action] = math.exp(preferences[action] - best) if step.legal[action] else 0.0
        total += chances[action]
    for action in range(actions):
        chances[action] /= total

    # The actor's step is measured in typical errors, and shrinks as the trace lengthens, so that
    # one learning rate suits any scale of reward and any trace decay.
    errors[_STEPS] = min(errors[_STEPS] + 1, _ERRORS_AVERAGED)
    mean_square = errors[_SIZE] ** 2 + (error**2 - errors[_SIZE] ** 2) / errors[_STEPS]
    errors[_SIZE] = math.sqrt(mean_square)
    decay = step.discount * trace_decay
    push = step.learning_rate * error / errors[_SIZE] if errors[_SIZE] else 0.0
    push *= math.sqrt(max(1 - decay**2, 1 / traces.LONGEST)) / _crowd(cells, step)

    for place in range(traces.remember(step.memory[:-1], step, actions, False)):
        if step.memory[place]:
            state, taken = divmod(int(step.memory[place]), actions)
            for action in range(actions):
                gradient = (action == taken) - cells[state, CHANCES, action]
                cells[state, VALUES, action] += push * gradient
            touch(marks, state)
        push *= decay


@inlined
def _visits(cells: Floats, state: int) -> float:
    visits = 0.0
    for action in range(cells.shape[2]):
        visits += cells[state, VISITS, action]
    return visits


@inlined
def _arrive(cells: Floats, state: int, memory: Floats) -> None:
    """The last number of a game's memory is the visit that would be its own, were it alone."""
    memory[-1] = _visits(cells, state) + 1


@inlined
def _crowd(cells: Floats, step: Step) -> float:
    """Count the steps that have left this state since the game came to it, its own included.

    Games side by side all chose from one policy, so they share one step or they would overshoot.
    """
    if not (step.game and step.memory[-1]):
        return 1.0
    return max(1.0, _visits(cells, step.state) - float(step.memory[-1]) + 1)


class PolicyGradient(TabularLearner):
    defaults = Settings(learning_rate=0.05, discount=0.99, trace_decay=0.9)
    loop = staticmethod(in_order(update, _arrive))
    layer_names = (*TabularLearner.layer_names, "critic", "chances")
    model_columns: ClassVar = {"errors": ("steps", "root_mean_square")}
    softmax = True
    tolerates_staleness = False

    def __init__(self, arrays: TrackedArrays, spec: OpenTableRequest, capacity: Capacity) -> None:
        settings = spec.settings
        self._trace_decay = settings.trace_decay
        self.memory_width = traces.length(settings) + 1
        super().__init__(arrays, spec, capacity)
        self._errors = arrays.open("errors", (2,), np.float64)
        self._errors.resize(1)

    def prepare(self, steps: int) -> tuple[float, Floats]:
        self._errors.touch(0, 1)
        return self._trace_decay, self._errors.rows[0]

    def model(self) -> dict[str, Floats]:
        return {"errors": self._errors.used}

    def load_model(self, model: Mapping[str, Floats]) -> None:
        if len(model["errors"]) != 1 or (model["errors"] < 0).any():
            raise ValueError('"errors" must be one row, with no negative number')
        self._errors.replace(model["errors"])

    def init_from_values(self) -> None:
        raise ValueError("policy gradient keeps preferences, which values cannot stand in for")
