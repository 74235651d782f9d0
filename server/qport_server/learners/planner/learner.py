"""Keeps the planner's model: makes room in it, and moves it to and from an export's columns."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from qport_api.columns import Floats
from qport_api.snapshots import VISITS
from qport_api.v1.learner_pb2 import OpenTableRequest, Settings
from qport_server.capacity import Capacity
from qport_server.learners.loop import in_order
from qport_server.learners.planner import format_1
from qport_server.learners.planner.checks import check_model
from qport_server.learners.planner.model import (
    BARRED,
    LAYERS,
    OPTIMISTIC_VALUES,
    OUTCOME,
    STATE,
    TOTALS,
    Model,
    new_graph,
)
from qport_server.learners.planner.queue import new_queue
from qport_server.learners.planner.sweeping import sweep, update
from qport_server.learners.tabular import TabularLearner
from qport_server.storage.arrays import TrackedArrays

# With no discount at all, walking in a circle would be worth as much as arriving.
_HIGHEST_DISCOUNT = 0.999
# The most planning for an upgrade, about ten seconds' worth. Play takes care of what is left.
_UPGRADE_PLANNING_STEPS = 1e8


class Planner(TabularLearner):
    """Counts what follows each action, and plans on those counts after each step.

    Training follows optimistic values, and the greedy policy follows plain ones.
    """

    defaults = Settings(discount=0.99, epsilon=0.01, planning_steps=500)
    loop = staticmethod(in_order(update))
    layer_names = (*TabularLearner.layer_names, *LAYERS)
    former_layer_names = format_1.LAYERS
    model_columns: ClassVar = {
        "states": STATE.names or (),
        "outcomes": OUTCOME.names or (),
        "queue": ("priority",),
        "totals": TOTALS.names or (),
    }
    explores_by = OPTIMISTIC_VALUES

    def __init__(self, arrays: TrackedArrays, spec: OpenTableRequest, capacity: Capacity) -> None:
        super().__init__(arrays, spec, capacity)
        self._settings, self._actions = spec.settings, len(spec.actions)
        self._states = arrays.open("planner states", (), STATE)
        self._outcomes = arrays.open("planner outcomes", (), OUTCOME)
        self._priorities = arrays.open("planner queue", (), np.float64)
        self._totals = arrays.open("planner totals", (), TOTALS)
        if not self._totals.size:
            for array in (self._states, self._outcomes, self._priorities, self._totals):
                array.resize(1)
            self._totals.rows["epoch"] = 1
            self._totals.touch(0, 1)
        self._model: Model | None = None

    def prepare(self, steps: int) -> Model:
        self._totals.touch(0, 1)
        self._states.resize(self.cells.size)
        self._priorities.resize(self.cells.size)
        self._outcomes.resize(self._outcome_rows + steps)
        known = self._model
        if (
            known is None
            or known.states is not self._states.rows
            or known.priorities is not self._priorities.rows
            or known.outcomes is not self._outcomes.rows
        ):
            known = self._model = self._rebuild()
        return known

    def model(self) -> dict[str, Floats]:
        unplanned = ((0, self.cells.size - self._states.size), (0, 0))
        outcomes = self._outcomes.rows[1 : self._outcome_rows]
        return {
            "states": np.pad(structured_to_unstructured(self._states.used[1:], float), unplanned),
            "outcomes": structured_to_unstructured(outcomes, float),
            "queue": np.pad(self._priorities.used[1:, None], unplanned),
            "totals": structured_to_unstructured(self._totals.used, float),
        }

    def load_model(self, model: Mapping[str, Floats]) -> None:
        check_model(self.cells.used, self.named_columns(model))
        row_0 = ((1, 0), (0, 0))
        for array, rows in (
            (self._states, np.pad(model["states"], row_0)),
            (self._outcomes, np.pad(model["outcomes"], row_0)),
            (self._totals, model["totals"]),
        ):
            array.replace(unstructured_to_structured(rows, array.rows.dtype))
        self._priorities.replace(np.pad(model["queue"], row_0).ravel())

    def load_former(self, cells: Floats, columns: Mapping[str, Floats]) -> None:
        self.cells.used[:] = 0
        self.cells.used[:, VISITS] = cells[:, VISITS]
        self.cells.used[:, BARRED] = cells[:, format_1.LAYERS.index("barred")]
        self.load_state_dict(format_1.upgraded_columns(cells, columns))
        outcomes, states = self._outcomes.used[1:], self._states.used
        outcomes["reward"] = format_1.outcome_rewards(cells, outcomes)
        states["cost_to_reach"] = format_1.costs_to_reach(len(states), outcomes)
        self._totals.used["highest_cost_to_reach"] = states["cost_to_reach"].max()
        sweep(self.cells.rows, self.cells.marks, self.prepare(0), _UPGRADE_PLANNING_STEPS)

    def init_from_values(self) -> None:
        raise ValueError("the planner works its values out from a model, which only play can give")

    @property
    def _outcome_rows(self) -> int:
        return int(self._totals.rows["outcomes"][0]) + 1

    def _rebuild(self) -> Model:
        """Tracked arrays grow by doubling, so this is rare."""
        states, outcomes, priorities = self._states, self._outcomes, self._priorities
        return Model(
            states=states.rows,
            state_marks=states.marks,
            outcomes=outcomes.rows,
            outcome_marks=outcomes.marks,
            priorities=priorities.rows,
            priority_marks=priorities.marks,
            queue=new_queue(priorities.rows),
            totals=self._totals.rows,
            graph=new_graph(
                outcomes.rows, self._outcome_rows, states=len(states.rows), actions=self._actions
            ),
            discount=min(self._settings.discount, _HIGHEST_DISCOUNT),
            planning_steps=self._settings.planning_steps,
        )
