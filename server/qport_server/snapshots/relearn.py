"""Teaches a new table from the steps that another kept."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from qport_api.refusals import Refusal, invalid
from qport_api.v1 import learner_pb2 as pb
from qport_api.v1.snapshots_pb2 import RelearnTableRequest
from qport_server.capacity import Capacity
from qport_server.learners.transitions import NO_ACTION, Observations, Transitions
from qport_server.steps.decode import feature_faults
from qport_server.table import changes, specs
from qport_server.table.episodes import Ended
from qport_server.table.history import COLUMNS, NO_RUN
from qport_server.table.table import Table

# The scores of the kept steps are the old player's, so the new table lists no episodes for them.
_NO_EPISODES = Ended(np.zeros((0, COLUMNS)), np.zeros(0, np.int64))
# Further passes go over the latest steps that fit in this.
_REHEARSED_BYTES = 256 * 2**20


class Relearning:
    """Holds the new table while it is taught."""

    def __init__(self, old: pb.OpenTableRequest, request: RelearnTableRequest, capacity: Capacity):
        wanted = pb.OpenTableRequest(
            table=request.new_table,
            features=request.features or old.features,
            actions=request.actions or old.actions,
            settings=request.settings,
        )
        specs.check_request(wanted)
        if obstacle := changes.obstacle(old, wanted):
            raise invalid(f'Table "{old.table}" cannot be relearned so: {obstacle}.')
        self.table = Table.new(changes.relearned_spec(old, wanted), capacity)
        names = [feature.name for feature in old.features]
        # Where each new feature was, and where each old action is now.
        self._columns = [names.index(feature.name) for feature in wanted.features]
        places = {action: place for place, action in enumerate(wanted.actions)}
        self._actions = np.array([places[action] for action in old.actions])
        self._lessons: deque[Transitions] = deque()
        self._lesson_bytes = 0

    def teach(self, kept: Transitions) -> None:
        lesson = Transitions(
            games=kept.games,
            observations=self._translate(kept.observations),
            actions=np.where(kept.actions == NO_ACTION, NO_ACTION, self._actions[kept.actions]),
            rewards=kept.rewards,
            next_observations=self._translate(kept.next_observations),
            endings=kept.endings,
        )
        self.table.apply(
            lesson, run=NO_RUN, stamp=pb.Stamp(), figures={}, add_rewards=lambda _: _NO_EPISODES
        )
        self.table.catch_up()
        self._lessons.append(lesson)
        self._lesson_bytes += _size(lesson)
        while self._lesson_bytes > _REHEARSED_BYTES:
            self._lesson_bytes -= _size(self._lessons.popleft())

    def rehearse(self) -> Iterator[float]:
        """Learn what is left to learn from the steps. Yield the share that is done, as it grows."""
        return self.table.learner.rehearse(self._lessons, self.table.counters)

    def _translate(self, old: Observations) -> Observations:
        words, legal = old.words, self.table.all_legal
        if self._columns:
            words = words.take(self._columns, axis=1)
            faults = feature_faults(self.table.space, words.view(np.float64).ravel(), old.present)
            if fault := next(faults, None):
                raise Refusal(fault[1].reason, f"In a kept step: {fault[1]}")
        if old.legal.shape != legal.shape or not old.legal.all():
            # A new action could not be taken back then, so nothing is assumed about its value.
            legal = np.zeros((len(old.legal), legal.shape[1]), bool)
            legal[:, self._actions] = old.legal
        return Observations(words, legal, old.present)


def _size(lesson: Transitions) -> int:
    seen = lesson.observations
    return 2 * (seen.words.nbytes + seen.legal.nbytes) + 48 * len(lesson.actions)
