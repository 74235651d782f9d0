"""Learners that keep a row for each state that they have met."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from qport_api.columns import Bools, Floats, Ints, Words
from qport_api.jit import in_place
from qport_api.refusals import past_limit
from qport_api.snapshots import VALUES, VISITS
from qport_api.v1.learner_pb2 import OpenTableRequest
from qport_server.capacity import Capacity
from qport_server.learners.base import LARGEST, Learner, check_columns
from qport_server.learners.episode_rows import OWN, EpisodeMemory
from qport_server.learners.rng import LEARNING, signed
from qport_server.learners.schedules import LEARNING_RATE, schedules_of
from qport_server.learners.state_codec import StateCodec
from qport_server.learners.transitions import Observations, Transitions
from qport_server.storage.arrays import TrackedArrays
from qport_server.storage.index import NONE, Index

_NO_MEMORY = np.zeros((1, OWN))
_MOST_PASSES, _MOST_REHEARSED_STEPS = 300, 50_000_000
# Large steps carry rewards far back, and then small ones average out the luck.
_FIRST_REHEARSAL_RATE, _LAST_REHEARSAL_RATE = 0.5, 0.005


class TabularLearner(Learner):
    """Numbers the states as it meets them, and keeps `cells[state, layer, action]`.

    State 0 is none: it follows a terminated step and stands for every unseen state, so it must
    stay zero.
    """

    # `staticmethod(in_order(update))`
    loop: ClassVar[Callable[..., None]]
    layer_names: ClassVar[tuple[str, ...]] = ("values", "visits")
    # The layers of an older export, which `load_former` takes.
    former_layer_names: ClassVar[tuple[str, ...] | None] = None
    # What `model` returns, each with the names of its columns.
    model_columns: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # The layer that training chooses from.
    explores_by: ClassVar[int] = VALUES
    # Whether it gains from further passes over old steps, whichever policy played them.
    rehearses: ClassVar[bool] = False
    # How many numbers it keeps for each running episode. Set it before calling __init__.
    memory_width: int = 0

    def __init__(self, arrays: TrackedArrays, spec: OpenTableRequest, capacity: Capacity) -> None:
        self._arrays, self._capacity, self._table_name = arrays, capacity, spec.table
        self.codec = StateCodec(spec.features)
        self.states = Index(arrays, "states")
        self.cells = arrays.open("cells", (len(self.layer_names), len(spec.actions)), np.float64)
        self.cells.resize(len(self.states) + 1)
        self._memory = None
        if self.memory_width:
            self._memory = EpisodeMemory(arrays, "memory", self.memory_width, capacity.games)
        self._schedules = schedules_of(spec.settings)
        self._seed = signed(spec.settings.seed) ^ LEARNING

    def prepare(self, steps: int) -> Any:
        """Make room for this many steps, and return what else the update needs."""
        return 0

    def model(self) -> dict[str, Floats]:
        """Return what it knows besides the cells."""
        return {}

    def load_model(self, model: Mapping[str, Floats]) -> None:
        """Hold these arrays, whose shapes are right. Raise ValueError if their numbers are not."""

    def load_former(self, cells: Floats, columns: Mapping[str, Floats]) -> None:
        """Upgrade an older export's cells and model. Raise ValueError if they cannot be real."""

    def init_from_values(self) -> None:
        """Fill the further layers of cells that hold only another learner's values and visits.

        Raise ValueError if this learner cannot go on from those.
        """

    def learn(self, transitions: Transitions, counters: Floats) -> None:
        self._learn(transitions, counters, self._schedules)

    def rehearse(self, lessons: Sequence[Transitions], counters: Floats) -> Iterator[float]:
        steps = sum(len(lesson.actions) for lesson in lessons)
        passes = min(_MOST_PASSES, _MOST_REHEARSED_STEPS // max(steps, 1)) if self.rehearses else 0
        visits, schedules = self.cells.used[:, VISITS].copy(), self._schedules.copy()
        rates = np.geomspace(_FIRST_REHEARSAL_RATE, _LAST_REHEARSAL_RATE, passes)
        for done, rate in enumerate(rates, 1):
            schedules[LEARNING_RATE] = rate, rate, 0
            for lesson in lessons:
                # In no episode, since traces would follow the policy that played it.
                self._learn(replace(lesson, games=np.zeros_like(lesson.games)), counters, schedules)
            self.cells.used[:, VISITS] = visits
            yield done / passes

    def values(self, observations: Observations, *, exploring: bool = False) -> Floats:
        values, states = self.value_rows(observations, exploring=exploring)
        return values[states]

    def value_rows(self, observations: Observations, *, exploring: bool) -> tuple[Floats, Ints]:
        layer = self.explores_by if exploring else VALUES
        return self.cells.rows[:, layer], self._find(observations)

    def unfamiliar(self, observations: Observations) -> Bools:
        unvisited = observations.present.copy()
        _clear_visited(self.cells.rows, self._find(observations), unvisited)
        return unvisited

    def add_states(self, codes: Words, wanted: Bools) -> Ints:
        """Return the number of each wanted state, and give one to those that are new."""
        states, new = self.states.find(codes, wanted)
        # A model can grow without any new state.
        if new or self.model_columns:
            self._check_room(codes[states < 0])
        if new:
            self.states.add(codes, states, new)
            self.cells.resize(len(self.states) + 1)
        return states

    def state_dict(self) -> dict[str, Floats]:
        """The cells are not in it. It refers to states by their numbers."""
        return self.named_columns(self.model())

    def named_columns(self, model: Mapping[str, Floats]) -> dict[str, Floats]:
        return {
            f"{name}.{column}": array[:, place].copy()
            for name, array in model.items()
            for place, column in enumerate(self.model_columns[name])
        }

    def load_state_dict(self, columns: Mapping[str, Floats]) -> None:
        check_columns(columns, self.state_dict())
        for name, numbers in {"cells": self.cells.used, **columns}.items():
            if not (np.abs(numbers) <= LARGEST).all():
                raise ValueError(f"a number in {name!r} is not between -{LARGEST} and {LARGEST}")
        model = {}
        for name, names in self.model_columns.items():
            parts = [columns[f"{name}.{column}"] for column in names]
            if len({len(part) for part in parts}) > 1:
                raise ValueError(f"the columns of {name!r} differ in length")
            model[name] = np.column_stack(parts)
        self.load_model(model)

    def _learn(self, transitions: Transitions, counters: Floats, schedules: Floats) -> None:
        before, after = transitions.observations, transitions.next_observations
        actions, rewards, endings = transitions.actions, transitions.rewards, transitions.endings
        states, next_states = self._number(before, after)
        if self._memory:
            slots, memories = self._memory.open_rows(transitions), self._memory.array.rows
        else:
            slots, memories = np.zeros(len(actions), np.int64), _NO_MEMORY
        numbered = slots, states, before.legal, actions, rewards, next_states, after.legal, endings
        prepared = self.prepare(len(actions))
        rows, marks = self.cells.rows, self.cells.marks
        self.loop(rows, marks, memories, numbered, counters, schedules, self._seed, prepared)

    def _find(self, observations: Observations) -> Ints:
        if observations.places is not None:
            return observations.places
        states, new = self.states.find(self.codec.encode(observations), observations.present)
        return np.maximum(states, NONE) if new else states

    def _number(self, before: Observations, after: Observations) -> tuple[Ints, Ints]:
        if before.places is not None and after.places is not None:
            return before.places, after.places
        codes = self.codec.encode(after)
        if before.places is None:
            earlier = self.codec.encode(before)
            states, new = self.states.find(earlier, before.present)
            if new:
                return self._number_in_pairs((before, after), (earlier, codes))
            before.places = states
        after.places = self.add_states(codes, after.present)
        return before.places, after.places

    def _number_in_pairs(
        self, observations: tuple[Observations, Observations], coded: tuple[Words, Words]
    ) -> tuple[Ints, Ints]:
        """Side by side, so that states are numbered as they were met, and a refusal adds none."""
        (before, after), (earlier, codes) = observations, coded
        width = max(earlier.shape[1], codes.shape[1])
        pairs = np.zeros((len(codes), 2, width), np.uint64)
        pairs[:, 0, : earlier.shape[1]], pairs[:, 1, : codes.shape[1]] = earlier, codes
        wanted = np.empty((len(codes), 2), bool)
        wanted[:, 0], wanted[:, 1] = before.present, after.present
        states = self.add_states(pairs.reshape(-1, width), wanted.ravel())
        before.places, after.places = states[::2].copy(), states[1::2].copy()
        return before.places, after.places

    def _check_room(self, new_codes: Words) -> None:
        capacity = self._capacity
        spare_bytes = capacity.table_megabytes * 2**20 - self._arrays.watched_bytes()
        room = min(capacity.states - len(self.states), spare_bytes // self.cells.row_bytes)
        if len(new_codes) > room and len(np.unique(new_codes, axis=0)) > room:
            limit = f"{capacity.table_megabytes:,} MB (--max-table-megabytes)"
            if room == capacity.states - len(self.states):
                limit = f"{capacity.states:,} states (--max-states)"
            raise past_limit(
                f'Table "{self._table_name}" has {len(self.states):,} states, and this would take '
                f"it past the server's limit of {limit}. Use fewer or coarser features, or raise "
                "the limit."
            )
        if not self._claim(len(new_codes)) and not self._claim(len(np.unique(new_codes, axis=0))):
            raise past_limit(capacity.memory.shortage())

    def _claim(self, new_states: int) -> bool:
        size = self._arrays.watched_bytes() + new_states * self.cells.row_bytes
        return self._capacity.memory.claim(self._arrays, size)


@in_place
def _clear_visited(cells: Floats, states: Ints, flags: Bools) -> None:
    for entry in range(len(states)):
        for action in range(cells.shape[2]):
            flags[entry] &= cells[states[entry], VISITS, action] == 0
