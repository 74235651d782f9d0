"""Expected SARSA(lambda) (van Seijen and others, 2009), with replacing traces."""

from qport_api.columns import Bools, Floats
from qport_api.jit import inlined
from qport_api.policy import best_value
from qport_api.snapshots import VALUES, VISITS
from qport_api.v1.learner_pb2 import OpenTableRequest, Settings
from qport_server.capacity import Capacity
from qport_server.learners import traces
from qport_server.learners.base import LARGEST
from qport_server.learners.loop import Step, in_order
from qport_server.learners.tabular import TabularLearner
from qport_server.storage.arrays import Marks, TrackedArrays, touch


@inlined
def expected_value(values: Floats, legal: Bools, epsilon: float) -> float:
    """What an epsilon-greedy choice from these values is worth."""
    total, count = 0.0, 0
    for action in range(len(values)):
        if legal[action]:
            total += values[action]
            count += 1
    return (1 - epsilon) * best_value(values, legal) + epsilon * total / count


def update(cells: Floats, marks: Marks, step: Step, trace_decay: float) -> None:
    future = 0.0
    if not step.terminated:
        future = expected_value(cells[step.next_state, VALUES], step.next_legal, step.epsilon)
    error = step.reward + step.discount * future - cells[step.state, VALUES, step.action]
    actions, decay, eligibility = cells.shape[2], step.discount * trace_decay, 1.0
    # Beside the trace stand the visits that each of its steps found.
    trace, found = step.memory[: len(step.memory) // 2], step.memory[len(step.memory) // 2 :]
    visits = cells[step.state, VISITS, step.action]
    for place in range(traces.remember(trace, step, actions, True)):
        found[place], visits = visits, found[place]
        if trace[place]:
            state, action = divmod(int(trace[place]), actions)
            # Other games that took this step since will send their errors back too. Together they
            # may move it by one whole error at most, or a crowd would make the values diverge.
            others = cells[state, VISITS, action] - found[place]
            rate = step.learning_rate / max(1.0, step.learning_rate * 2 * others)
            value = cells[state, VALUES, action] + rate * error * eligibility
            # Long traces with large steps can diverge, above all on another policy's play.
            cells[state, VALUES, action] = min(max(value, -LARGEST), LARGEST)
            touch(marks, state)
        eligibility *= decay


class ExpectedSarsa(TabularLearner):
    defaults = Settings(learning_rate=0.1, discount=0.99, epsilon=0.1, trace_decay=0.5)
    loop = staticmethod(in_order(update))
    rehearses = True

    def __init__(self, arrays: TrackedArrays, spec: OpenTableRequest, capacity: Capacity) -> None:
        settings = spec.settings
        self._trace_decay = settings.trace_decay
        self.memory_width = 2 * traces.length(settings)
        # Without traces its target does not depend on how the later actions were chosen.
        self.tolerates_staleness = not settings.trace_decay
        super().__init__(arrays, spec, capacity)

    def prepare(self, steps: int) -> float:
        return self._trace_decay
