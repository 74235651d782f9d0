"""Keeps the planner's model: makes room in it, rebuilds its links, and checks an imported one."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from qport_api.columns import Floats
from qport_api.v1.learner_pb2 import OpenTableRequest, Settings
from qport_server.capacity import Capacity
from qport_server.learners.loop import VISITS, in_order
from qport_server.learners.planner import model as m
from qport_server.learners.planner.queue import new_queue
from qport_server.learners.planner.sweeping import update
from qport_server.learners.tabular import TabularLearner
from qport_server.storage.arrays import TrackedArrays

# With no discount at all, walking in a circle would be worth as much as arriving.
_HIGHEST_DISCOUNT = 0.999


class Planner(TabularLearner):
    defaults = Settings(discount=0.99, epsilon=0.01, planning_steps=500)
    loop = staticmethod(in_order(update))
    layer_names = (*TabularLearner.layer_names, *m.LAYERS)
    model_columns: ClassVar = {
        "states": m.STATE_COLUMNS,
        "outcomes": m.OUTCOME_COLUMNS,
        "totals": m.TOTAL_COLUMNS,
    }
    explores_by = m.HOPES

    def __init__(self, arrays: TrackedArrays, spec: OpenTableRequest, capacity: Capacity) -> None:
        super().__init__(arrays, spec, capacity)
        self._settings, self._actions = spec.settings, len(spec.actions)
        self._states, self._outcomes, self._totals = (
            arrays.open(f"planner {name}", (len(columns),), np.float64)
            for name, columns in self.model_columns.items()
        )
        for array in (self._states, self._outcomes, self._totals):
            array.resize(max(array.size, 1))
        self._model: m.Model | None = None

    def prepare(self, steps: int) -> m.Model:
        self._totals.touch(0, 1)
        self._states.resize(self.cells.size)
        self._outcomes.resize(self._outcome_rows + steps)
        model = self._model
        if not (
            model and model.states is self._states.rows and model.outcomes is self._outcomes.rows
        ):
            model = self._model = self._rebuild()
        return model

    def model(self) -> dict[str, Floats]:
        unrated = self.cells.size - self._states.size
        return {
            "states": np.pad(self._states.used[1:], ((0, unrated), (0, 0))),
            "outcomes": self._outcomes.rows[1 : self._outcome_rows],
            "totals": self._totals.used,
        }

    def load_model(self, model: Mapping[str, Floats]) -> None:
        _check(self.cells.used, model["states"], model["outcomes"], model["totals"])
        self._states.replace(np.pad(model["states"], ((1, 0), (0, 0))))
        self._outcomes.replace(np.pad(model["outcomes"], ((1, 0), (0, 0))))
        self._totals.replace(model["totals"])

    def init_from_values(self) -> None:
        raise ValueError("the planner works its values out from a model, which only play can give")

    @property
    def _outcome_rows(self) -> int:
        return int(self._totals.rows[0, m.OUTCOMES]) + 1

    def _rebuild(self) -> m.Model:
        """TrackedArrays grow by doubling, so this is rare."""
        states, outcomes = self._states, self._outcomes
        heads = np.zeros((len(states.rows), self._actions + 1), np.int32)
        links = np.zeros((len(outcomes.rows), 3), np.int32)
        m.link_all(outcomes.rows[: self._outcome_rows], heads, links)
        return m.Model(
            states.rows, states.marks, outcomes.rows, outcomes.marks, self._totals.rows[0],
            heads, links, new_queue(states.rows[:, m.PRIORITY]),
            min(self._settings.discount, _HIGHEST_DISCOUNT), self._settings.planning_steps,
        )  # fmt: skip


def _check(cells: Floats, states: Floats, outcomes: Floats, totals: Floats) -> None:
    """Compiled code trusts these numbers as positions and as shares."""
    last_state, actions = len(cells) - 1, cells.shape[2]
    if len(states) != last_state or len(totals) != 1:
        raise ValueError('"states" must have a row for each state, and "totals" one row')
    state_count = totals[0, m.STATES]
    for name, numbers, lowest, highest in (
        ("the total of states", totals[:, m.STATES], 0, last_state),
        ("the total of outcomes", totals[:, m.OUTCOMES], len(outcomes), len(outcomes)),
        ("the surveyed state", totals[:, m.SURVEYED], 0, state_count),
        ("the unfinished outcome", totals[:, m.UNFINISHED], 0, len(outcomes)),
        ("the total of surprises", totals[:, m.SURPRISES], 0, totals[0, m.REPEATS]),
        ("an outcome's state", outcomes[:, m.STATE], 1, state_count),
        ("an outcome's action", outcomes[:, m.ACTION], 0, actions - 1),
        ("an outcome's next state", outcomes[:, m.NEXT_STATE], 0, state_count),
        ("an outcome's count", outcomes[:, m.COUNT], 1, 2**53),
        ("a count of arrivals", states[:, m.ARRIVALS], 0, 2**53),
        ("a count of barred arrivals", cells[:, m.BARRED], 0, 2**53),
    ):
        for number in numbers[(numbers < lowest) | (numbers > highest) | (numbers % 1 != 0)]:
            rule = f"a whole number from {lowest:,.0f} to {highest:,.0f}"
            raise ValueError(f"{name} is {number:g}, but must be {rule}")
    if not 0 <= totals[0, m.DOUBT] <= 1 or (states[:, m.PRIORITY] < 0).any():
        raise ValueError("the doubt must be from 0 to 1, and no priority may be negative")
    pairs = (outcomes[:, m.STATE] * actions + outcomes[:, m.ACTION]).astype(np.int64)
    counted = np.bincount(pairs, outcomes[:, m.COUNT], len(cells) * actions)
    if (counted != cells[:, VISITS].ravel()).any():
        raise ValueError("the counts of an action's outcomes must add up to its visits")
    if len(np.unique(outcomes[:, : m.COUNT], axis=0)) < len(outcomes):
        raise ValueError("an outcome is listed twice")
