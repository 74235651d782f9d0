"""One table in memory. It knows no socket, no disk and no clock."""

from collections.abc import Callable, Mapping

import numpy as np

from qport_api.columns import Floats, Ints, Words
from qport_api.features import StateSpace
from qport_api.jit import in_place
from qport_api.refusals import invalid
from qport_api.v1 import learner_pb2 as pb
from qport_server.capacity import Capacity
from qport_server.learners import LEARNERS, counters, rng
from qport_server.learners.schedules import EPSILON, scheduled, schedules_of
from qport_server.learners.tabular import TabularLearner
from qport_server.learners.transitions import NO_ACTION, Observations, Transitions
from qport_server.storage.arrays import Marks, TrackedArrays, touch
from qport_server.table import history
from qport_server.table.episodes import Ended, Interruptions, RunningEpisodes
from qport_server.table.history import NO_RUN, History, RunLabel
from qport_server.table.kept_steps import KeptSteps
from qport_server.table.resends import Stamps


class Table:
    """A learner, with its counters, its episodes and the records that recognise resends.

    `spec` is the OpenTableRequest that made it, with every setting filled in, and is stored as is.
    """

    def __init__(self, arrays: TrackedArrays, capacity: Capacity) -> None:
        self.arrays, self.capacity = arrays, capacity
        spec = arrays.open("spec", (1,), np.uint32, watched=False)
        self.spec = pb.OpenTableRequest.FromString(spec.read_bytes())
        self.name, settings = self.spec.table, self.spec.settings
        self.space = StateSpace(self.spec.features)
        self.all_legal = np.ones((1, len(self.spec.actions)), bool)
        self.learner = LEARNERS[settings.algorithm](arrays, self.spec, capacity)
        self._counters = arrays.open("counters", (counters.COUNTERS,), np.float64)
        self._counters.resize(1)
        self.counters: Floats = self._counters.rows[0]
        self.stamps = Stamps(arrays, capacity.clients)
        self.history = History(arrays, capacity.runs)
        # The games of Update and Learn. A Play stream has its own, which its client can restore.
        self.running = RunningEpisodes(arrays, capacity.games)
        self.interruptions = Interruptions(arrays, capacity.clients)
        self.kept_steps = KeptSteps(arrays, len(self.spec.actions), capacity.kept_steps)
        # One number, which a rollback changes.
        self.generation = arrays.open("generation", (), np.uint64, watched=False)
        self.generation.resize(1)
        self._schedules = schedules_of(settings)
        self._seed = rng.signed(settings.seed)
        self._greedy_choices = 0

    @classmethod
    def new(cls, spec: pb.OpenTableRequest, capacity: Capacity) -> "Table":
        arrays = TrackedArrays()
        arrays.open("spec", (1,), np.uint32, watched=False).write_bytes(spec.SerializeToString())
        return cls(arrays, capacity)

    @property
    def transitions(self) -> int:
        return int(self.counters.item(counters.TRANSITIONS))

    @property
    def epsilon(self) -> float:
        return scheduled(self._schedules, EPSILON, self.counters.item(counters.SCHEDULED))

    @property
    def tabular(self) -> TabularLearner:
        """The learner, for a caller that goes through its states."""
        if not isinstance(self.learner, TabularLearner):
            raise invalid(f'Table "{self.name}" has no list of states. Use a tabular learner.')
        return self.learner

    @property
    def owes_work(self) -> bool:
        return self.learner.owes_work

    def catch_up(self) -> None:
        """Do the work that was left until a reply had gone."""
        self.learner.catch_up()

    def apply(
        self,
        transitions: Transitions,
        *,
        run: RunLabel,
        stamp: pb.Stamp,
        figures: Mapping[str, Floats],
        add_rewards: Callable[[Transitions], Ended] | None = None,
    ) -> bool:
        """Learn, record and stamp the transitions. If they are a resend, only return False.

        This is the one way in. A stream that keeps its own games' scores gives its `add_rewards`.
        """
        if self.stamps.is_resend(stamp):
            return False
        if not run.evaluation:
            self.learner.learn(transitions, self.counters)
            self.kept_steps.add(transitions)
            _count_steps(
                self.counters, self._counters.marks, transitions.actions, transitions.rewards
            )
        episodes, entries = (add_rewards or self._add_rewards)(transitions)
        if len(entries):
            self.record(episodes, run, {name: values[entries] for name, values in figures.items()})
        if self.running.crowded:
            self.record(self.running.abandon(self.running.limit)[0], NO_RUN, {})
        self.stamps.accept(stamp)
        return True

    def record(self, episodes: Floats, run: RunLabel, figures: Mapping[str, Floats]) -> None:
        if not len(episodes):
            return
        self.history.run(run).add(episodes, figures, self.counters.item(counters.TRANSITIONS))
        if not run.evaluation:
            _count_endings(self.counters, self._counters.marks, episodes)

    def choose(
        self,
        observations: Observations,
        games: Words,
        *,
        greedy: bool,
        draw_key: tuple[int, int] | None = None,
    ) -> Ints:
        """Choose for each game. `draw_key` is a client's seed and its request's number."""
        if draw_key is not None:
            seed, number = draw_key
        elif greedy:
            self._greedy_choices += 1
            seed, number = self._seed, self._greedy_choices
        else:
            choices = self.counters[counters.CHOICES] = self.counters.item(counters.CHOICES) + 1
            self._counters.touch(0, 1)
            seed, number = self._seed, -int(choices)
        draws = seed, rng.GREEDY if greedy else rng.TRAINING, number
        return self.learner.choose(observations, games, None if greedy else self.epsilon, draws)

    def _add_rewards(self, transitions: Transitions) -> Ended:
        slots = self.running.slots(transitions.games, transitions.games != 0)
        return self.running.add_rewards(slots, transitions)


@in_place
def _count_steps(totals: Floats, marks: Marks, actions: Ints, rewards: Floats) -> None:
    steps, lowest, highest = 0, np.inf, -np.inf
    if totals[counters.TRANSITIONS]:
        lowest, highest = totals[counters.LOWEST_REWARD], totals[counters.HIGHEST_REWARD]
    for entry in range(len(actions)):
        if actions[entry] != NO_ACTION:
            steps += 1
            lowest, highest = min(lowest, rewards[entry]), max(highest, rewards[entry])
    if steps:
        touch(marks, 0)
        totals[counters.TRANSITIONS] += steps
        totals[counters.SCHEDULED] += steps
        totals[counters.LOWEST_REWARD], totals[counters.HIGHEST_REWARD] = lowest, highest


@in_place
def _count_endings(totals: Floats, marks: Marks, episodes: Floats) -> None:
    touch(marks, 0)
    for episode in range(len(episodes)):
        if episodes[episode, history.TERMINATED]:
            totals[counters.TERMINATED_EPISODES] += 1
        elif not episodes[episode, history.ABANDONED]:
            totals[counters.TRUNCATED_EPISODES] += 1
