"""Double Q-learning (van Hasselt, 2010). Its values are the mean of its two estimates."""

from qport_api.columns import Floats
from qport_api.policy import best_value
from qport_api.snapshots import VALUES
from qport_server.learners.loop import Step, in_order
from qport_server.learners.q_learning import QLearning
from qport_server.learners.tabular import TabularLearner
from qport_server.storage.arrays import Marks

FIRST, SECOND = 2, 3


def update(cells: Floats, marks: Marks, step: Step, prepared: object) -> None:
    """One estimate picks the next action and the other values it, so luck is not counted twice."""
    picker, judge = (FIRST, SECOND) if step.draw < 0.5 else (SECOND, FIRST)
    future = 0.0
    if not step.terminated:
        best, ties = best_value(cells[step.next_state, picker], step.next_legal), 0
        for action in range(cells.shape[2]):
            if step.next_legal[action] and cells[step.next_state, picker, action] == best:
                future += cells[step.next_state, judge, action]
                ties += 1
        future /= ties
    cell = cells[step.state, :, step.action]
    cell[picker] += step.learning_rate * (step.reward + step.discount * future - cell[picker])
    cell[VALUES] = (cell[FIRST] + cell[SECOND]) / 2


class DoubleQLearning(TabularLearner):
    defaults = QLearning.defaults
    loop = staticmethod(in_order(update))
    rehearses = True
    layer_names = (*TabularLearner.layer_names, "first", "second")

    def init_from_values(self) -> None:
        cells = self.cells.used
        cells[:, FIRST] = cells[:, SECOND] = cells[:, VALUES]
