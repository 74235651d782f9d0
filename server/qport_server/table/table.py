"""One table in memory: its states, learner and episodes. No gRPC, no disk, no clock."""

from collections.abc import Mapping

import numpy as np

from qport_api.columns import Bools, Endings, Floats, Ints, Words
from qport_api.endings import TERMINATED
from qport_api.jit import in_place
from qport_api.policy import choose
from qport_api.refusals import past_limit
from qport_api.v1 import learner_pb2 as pb
from qport_server.capacity import Capacity
from qport_server.learners import LEARNERS, counters
from qport_server.learners.base import EPSILON, VALUES, scheduled
from qport_server.learners.batch import Batch, legal_at
from qport_server.learners.rng import branch, signed, uniform
from qport_server.learners.state_codec import Naming
from qport_server.storage.arrays import TrackedArrays
from qport_server.storage.index import NONE, Index
from qport_server.table import history
from qport_server.table.episodes import Games
from qport_server.table.history import History, RunLabel
from qport_server.table.resends import Stamps

# Which sequence of a seed each kind of draw comes from.
_TRAINING, _GREEDY, _LEARNING = range(3)


class Table:
    def __init__(self, arrays: TrackedArrays, capacity: Capacity) -> None:
        self.arrays, self.capacity = arrays, capacity
        spec = arrays.open("spec", (1,), np.uint32, watched=False)
        self.spec = pb.OpenTableRequest.FromString(spec.read_bytes())
        self.name, settings, actions = self.spec.table, self.spec.settings, len(self.spec.actions)
        self.naming = Naming(self.spec.features)
        self.all_legal = np.ones((1, actions), bool)
        self.learner = LEARNERS[settings.algorithm](arrays, settings, actions)
        self.states = Index(arrays, "states")
        self.cells = arrays.open("cells", (self.learner.layers, actions), np.float64)
        self.cells.resize(len(self.states) + 1)
        self._counters = arrays.open("counters", (counters.COUNTERS,), np.float64)
        self._counters.resize(1)
        self.counters: Floats = self._counters.rows[0]
        self.stamps = Stamps(arrays, capacity.clients)
        self.history = History(arrays, capacity.runs)
        # The games of Update and Learn. A Play stream has its own, which its client can restore.
        self.games = self.new_games(arrays)
        self._rates = np.array(
            [
                _rate(settings.learning_rate, settings.learning_rate_schedule),
                _rate(settings.epsilon, settings.epsilon_schedule),
                _rate(settings.discount, pb.Schedule()),
            ]
        )
        self._seed = signed(settings.seed)
        self._greedy_choices = 0

    @classmethod
    def new(cls, spec: pb.OpenTableRequest, capacity: Capacity) -> "Table":
        arrays = TrackedArrays()
        arrays.open("spec", (1,), np.uint32, watched=False).write_bytes(spec.SerializeToString())
        return cls(arrays, capacity)

    @property
    def transitions(self) -> int:
        return int(self.counters[counters.TRANSITIONS])

    @property
    def epsilon(self) -> float:
        return scheduled(self._rates, EPSILON, self.counters[counters.SCHEDULED])

    @property
    def owes_work(self) -> bool:
        """Whether `catch_up` has anything to do."""
        return False

    def catch_up(self) -> None:
        """Do the learning that a reply need not wait for. It runs before the table's next job."""

    def new_games(self, arrays: TrackedArrays) -> Games:
        return Games(arrays, self.learner.memory_width, self.capacity.games)

    def find_states(self, names: Words, endings: Endings, unread: int, *, add: bool) -> Ints:
        """Number the states of the entries whose ending is below `unread`."""
        states, new = self.states.find(names, endings, unread)
        # A learner's model can grow without any new state.
        if add and (new or self.learner.array_columns):
            self._check_room(names[states < 0])
        if new and add:
            self.states.add(names, states, new)
            self.cells.resize(len(self.states) + 1)
        elif new:
            states[states < 0] = NONE
        return states

    def absorb(
        self,
        batch: Batch,
        games: Games,
        run: RunLabel,
        figures: Mapping[str, Floats],
        stamp: pb.Stamp,
        resent: bool,
    ) -> None:
        """Learn a checked batch and record its episodes. A resend only moves its games along."""
        if not resent and not run.evaluation:
            own = self.learner.own(len(batch.actions))
            self.learner.learn(
                self.cells.rows, self.cells.marks, self.counters, games.rows, batch, self._rates,
                self._seed ^ _LEARNING, own,
            )  # fmt: skip
            self._counters.touch(0, 1)
        episodes, entries = games.tally(batch)
        if not resent:
            self.stamps.accept(stamp)
            if len(entries):
                self.record(episodes, run, {name: all[entries] for name, all in figures.items()})

    def record(self, episodes: Floats, run: RunLabel, figures: Mapping[str, Floats]) -> None:
        if not len(episodes):
            return
        self.history.run(run).add(episodes, figures, self.counters[counters.TRANSITIONS])
        if not run.evaluation:
            _count_endings(self.counters, episodes)
            self._counters.touch(0, 1)

    def choose(
        self,
        states: Ints,
        legal: Bools,
        endings: Endings,
        *,
        greedy: bool,
        chance: tuple[int, int] | None = None,
    ) -> Ints:
        """Choose an action in each state. `chance` is a client's seed and its request's number."""
        if chance is not None:
            seed, number = chance
        elif greedy:
            self._greedy_choices += 1
            seed, number = self._seed, self._greedy_choices
        else:
            self.counters[counters.CHOICES] += 1
            self._counters.touch(0, 1)
            seed, number = self._seed, -int(self.counters[counters.CHOICES])
        layer, epsilon = (VALUES, 0.0) if greedy else (self.learner.explores_by, self.epsilon)
        actions = np.empty(len(states), np.int64)
        _choose(
            self.cells.rows, layer, states, legal, endings, epsilon, self.learner.softmax,
            seed, _GREEDY if greedy else _TRAINING, number, actions,
        )  # fmt: skip
        return actions

    def _check_room(self, new_names: Words) -> None:
        capacity = self.capacity
        spare_bytes = capacity.table_megabytes * 2**20 - self.arrays.watched_bytes()
        room = min(capacity.states - len(self.states), spare_bytes // self.cells.row_bytes)
        if len(new_names) > room and len(np.unique(new_names, axis=0)) > room:
            limit = f"{capacity.table_megabytes:,} MB (--max-table-megabytes)"
            if room == capacity.states - len(self.states):
                limit = f"{capacity.states:,} states (--max-states)"
            raise past_limit(
                f'Table "{self.name}" has {len(self.states):,} states, and this would take it past '
                f"the server's limit of {limit}. Use fewer or coarser features, or raise the limit."
            )


def _rate(start: float, schedule: pb.Schedule) -> tuple[float, float, float]:
    return start, schedule.end if schedule.steps else start, float(schedule.steps)


@in_place
def _choose(
    cells: Floats,
    layer: int,
    states: Ints,
    legal: Bools,
    endings: Endings,
    epsilon: float,
    softmax: bool,
    seed: int,
    purpose: int,
    number: int,
    actions: Ints,
) -> None:
    seed = branch(branch(seed, purpose), number)
    for entry in range(len(states)):
        actions[entry] = 0
        if endings[entry] < TERMINATED:
            values, draw = cells[states[entry], layer], uniform(seed, entry)
            actions[entry] = choose(values, legal_at(legal, entry), epsilon, softmax, draw)


@in_place
def _count_endings(totals: Floats, episodes: Floats) -> None:
    for episode in range(len(episodes)):
        if episodes[episode, history.TERMINATED]:
            totals[counters.TERMINATED_EPISODES] += 1
        elif not episodes[episode, history.ABANDONED]:
            totals[counters.TRUNCATED_EPISODES] += 1
