"""Q-learning (Watkins, 1989)."""

from qport_api.columns import Floats
from qport_api.policy import best_value
from qport_api.snapshots import VALUES
from qport_api.v1.learner_pb2 import Settings
from qport_server.learners.loop import Step, in_order
from qport_server.learners.tabular import TabularLearner
from qport_server.storage.arrays import Marks


def update(cells: Floats, marks: Marks, step: Step, prepared: object) -> None:
    """A truncated episode still has a future, so only termination drops it."""
    future = 0.0 if step.terminated else best_value(cells[step.next_state, VALUES], step.next_legal)
    error = step.reward + step.discount * future - cells[step.state, VALUES, step.action]
    cells[step.state, VALUES, step.action] += step.learning_rate * error


class QLearning(TabularLearner):
    defaults = Settings(learning_rate=0.1, discount=0.99, epsilon=0.1)
    loop = staticmethod(in_order(update))
    rehearses = True
