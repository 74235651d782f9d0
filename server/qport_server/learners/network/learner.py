"""Q-learning with a small network, for features that are raw numbers."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from qport_api import limits
from qport_api.columns import Bools, Endings, Floats, Ints, Words
from qport_api.jit import in_place, inlined
from qport_api.network import Network, far_outside, hold_length
from qport_api.policy import choose
from qport_api.refusals import past_limit
from qport_api.v1.learner_pb2 import OpenTableRequest, Schedule, Settings
from qport_server.capacity import Capacity
from qport_server.learners.base import LARGEST, Learner, check_columns
from qport_server.learners.counters import SCHEDULED, TRANSITIONS
from qport_server.learners.episode_rows import OWN, EpisodeMemory
from qport_server.learners.network.replay import ENDED, LATEST, REWARD, ReplayBuffer
from qport_server.learners.network.trainer import Trainer
from qport_server.learners.rng import Draws, branch, uniform
from qport_server.learners.schedules import LEARNING_RATE, scheduled, schedules_of
from qport_server.learners.transitions import NO_ACTION, Observations, Transitions, legal_at
from qport_server.storage.arrays import Marks, TrackedArrays, touch
from qport_server.storage.index import NONE

inlined(hold_length)

MOST_ACTIONS = 256
_STEPS_A_ROUND = 8
# Up to this many games at once earn training with every step. More share the same amount.
_FULLY_TRAINED_GAMES = 16
# So many of a table's first steps earn in full if they come in bulk, from any number of games.
_FULLY_TRAINED_IN_BULK = 20_000
# The most rounds times parameters that a request can earn, since the table's next one has to wait.
_MOST_WORK_A_REQUEST = 40_000_000
# The most that a restart has to do again, beside one request's.
_ROUNDS_BETWEEN_SAVES = 256
_EXPORTED_NUMBERS = 2_000_000

# The rest of a game's memory: the number of its latest entry among all the table's, and the random
# action that it is holding, with for how many more steps.
_ENTRY, _HELD, _HOLD = range(LATEST + 1, LATEST + 4)
# The table's entries so far, and the steps that have earned training and not yet had it.
_ENTRIES, _CREDIT = range(2)
# A row of the journal: the replay buffer's end before and after a request, and its training.
_FROM, _TO, _ROUNDS, _RATE = range(4)


class NetworkLearner(Learner):
    """Stores each step at once, and trains on it after the reply.

    The weights are too large to store with every step. So a journal says what training each request
    earned since they were last saved, and a restart does that again, with the same result.
    """

    defaults = Settings(
        learning_rate=0.0015,
        discount=0.99,
        trace_decay=0.85,
        epsilon=0.5,
        epsilon_schedule=Schedule(end=0.02, steps=3_000),
    )

    def __init__(self, arrays: TrackedArrays, spec: OpenTableRequest, capacity: Capacity) -> None:
        if len(spec.actions) > MOST_ACTIONS:
            raise past_limit(
                f"There are {len(spec.actions):,} actions, and the network learner's limit is "
                f"{MOST_ACTIONS}. Use fewer, or make one choice in several steps."
            )
        _use_one_thread()
        self._capacity = capacity
        self._arrays, self._spec, self._schedules = arrays, spec, schedules_of(spec.settings)
        self._memory = EpisodeMemory(arrays, "memory", _HOLD + 1 - OWN, capacity.games)
        self._replay = ReplayBuffer(arrays, len(spec.features), len(spec.actions))
        self._trainer = Trainer(spec, self._replay)
        self._most_rounds = _MOST_WORK_A_REQUEST // len(self._trainer.online.flat)
        self._budget = arrays.open("budget", (2,), np.float64)
        self._budget.resize(1)
        self._journal = arrays.open("journal", (4,), np.float64)
        # How many of the journal's rows the trainer has done.
        self._done = 0
        self._networks: dict[bool, Network] = {}
        self._saved = {
            name: arrays.open(f"network {name}", (-1,), np.float64, watched=False)
            for name in self._trainer.state_dict()
        }
        if self._saved["rounds"].size:
            self._trainer.load_state_dict({name: one.rows[0] for name, one in self._saved.items()})
        else:
            self._save()
        self._saved_bytes = sum(one.row_bytes for one in self._saved.values())
        self.owes_work = self._journal.size > 0

    @property
    def td_error(self) -> float:
        """The mean size of recent TD errors, in the game's rewards."""
        return self._trainer.progress.td_error

    @property
    def rounds(self) -> int:
        """How many rounds of updates it has had. Its networks change only when this does."""
        return int(self._trainer.progress.rounds)

    def network(self, *, exploring: bool = False) -> Network:
        """Return a copy that later training leaves alone.

        Training plays the latest weights, whose changes explore. Their average plays better.
        """
        if exploring not in self._networks:
            parameters = self._trainer.online if exploring else self._trainer.average
            self._networks[exploring] = self._trainer.network(parameters)
        return self._networks[exploring]

    def exploration(self, epsilon: float) -> float:
        """A schedule cannot know how sparse rewards are, so few of them keep exploration up.

        Where steps cost, what is familiar comes to look worst, and greed explores better.
        """
        progress = self._trainer.progress
        if not epsilon or progress.last_reward < 0:
            return epsilon
        return max(epsilon, 1 / max(progress.events, 1))

    def familiar(self) -> Floats:
        return self._trainer.scaling.familiar()

    def observations(self, most: int) -> Floats:
        """Return a sample of those that it learns from, as entries x features."""
        end = self._replay.end
        return self._replay.observations(self._replay.oldest(end), end, most)

    def sample(self, most: int) -> tuple[Floats, Bools]:
        """Return `observations`, and which actions were legal in each."""
        replay = self._replay
        rows = replay.some_rows(replay.oldest(replay.end), replay.end, most)
        rows = rows[rows[:, ENDED] == 0]  # Those only repeat the observation before.
        return rows[:, replay.features], replay.legal(rows)

    def learn(self, transitions: Transitions, counters: Floats) -> None:
        self.catch_up()
        replay, journal, budget = self._replay, self._journal, self._budget.rows[0]
        start, most_rows = replay.end, 2 * len(transitions.actions)
        self._check_room(most_rows)
        if journal.size and start + most_rows - journal.rows[0, _TO] > replay.margin:
            self._save()  # The journal's training could not be repeated after this.
        slots = self._memory.open_rows(transitions)
        memories = self._memory.array.rows
        replay.add(transitions, memories, slots)
        steps = transitions.actions, transitions.endings
        _count((memories, slots), steps, budget, counters[TRANSITIONS])
        self._budget.touch(0, 1)
        if budget[_CREDIT] > 0:
            rounds = -(-budget[_CREDIT] // _STEPS_A_ROUND)
            budget[_CREDIT] -= rounds * _STEPS_A_ROUND
            rate = scheduled(self._schedules, LEARNING_RATE, counters[SCHEDULED])
            journal.resize(journal.size + 1)
            journal.used[-1] = start, replay.end, min(rounds, self._most_rounds), rate
            journal.touch(journal.size - 1, journal.size)
            self.owes_work = True

    def catch_up(self) -> None:
        if not self.owes_work:
            return
        for start, end, rounds, rate in self._journal.used[self._done :].tolist():
            oldest = self._replay.oldest(int(end))
            # Any two rows hold a step.
            start = max(start, oldest) + 2
            for done in range(1, int(rounds) + 1):
                # Steps that came in bulk are met a few at a time, as if they were being played.
                reached = min(start + (end - start) * done / rounds, end)
                self._trainer.train(oldest, int(reached), rate)
        self._done, self.owes_work = self._journal.size, False
        self._networks.clear()
        if self._journal.used[:, _ROUNDS].sum() >= _ROUNDS_BETWEEN_SAVES:
            self._save()

    def values(self, observations: Observations, *, exploring: bool = False) -> Floats:
        # The inputs squash whatever an entry holds that is not present, even NaN.
        return self.network(exploring=exploring).values(observations.features)

    def unfamiliar(self, observations: Observations) -> Bools:
        return far_outside(observations.features, self.familiar()) & observations.present

    def choose(
        self, observations: Observations, games: Words, epsilon: float | None, draws: Draws
    ) -> Ints:
        """A game holds each random action for a while, since dithering gets nowhere."""
        if not epsilon:
            return super().choose(observations, games, epsilon, draws)
        values = self.values(observations, exploring=True)
        slots, memory = self._memory.find(games), self._memory.array
        actions = np.zeros(len(values), np.int64)
        seen = values, observations.legal, observations.present
        _explore(
            seen, (memory.rows, memory.marks, slots), self.exploration(epsilon), draws, actions
        )
        return actions

    def state_dict(self) -> dict[str, Floats]:
        """With the latest steps: training on from none would soon undo what was learned."""
        replay = self._replay
        start = max(replay.oldest(replay.end), replay.end - _EXPORTED_NUMBERS // replay.width)
        state = self._trainer.state_dict()
        state["unseen_row"] = np.maximum(state["unseen_row"] - start, 0)
        # An import takes no larger number, and the inputs squash those all alike.
        return state | {"replay": replay.rows(start, replay.end).clip(-LARGEST, LARGEST).ravel()}

    def load_state_dict(self, columns: Mapping[str, Floats]) -> None:
        check_columns(columns, [*self._trainer.state_dict(), "replay"])
        if len(columns["replay"]) % self._replay.width:
            raise ValueError(f"'replay' needs {self._replay.width} numbers for each row")
        rows = columns["replay"].reshape(-1, self._replay.width)
        if not (np.isfinite(rows).all() and (np.abs(rows[:, REWARD]) <= limits.MAGNITUDE).all()):
            raise ValueError("a number in 'replay' is not finite, or is too large for a reward")
        self._replay.replace(rows)
        self._trainer.check(columns)
        unseen_row = np.minimum(columns["unseen_row"], len(rows))
        self._trainer.load_state_dict({**columns, "unseen_row": unseen_row})
        self._networks.clear()
        self.network().check(features=len(self._spec.features), actions=len(self._spec.actions))
        self._save()

    def _check_room(self, rows: int) -> None:
        rows = min(rows, self._replay.capacity - self._replay.end)
        if rows <= 0:
            return
        # The trainer is held twice: as it is, and as it was saved.
        size = self._arrays.watched_bytes() + 2 * self._saved_bytes + 8 * rows * self._replay.width
        if size > self._capacity.table_megabytes * 2**20:
            raise past_limit(
                f'This would take table "{self._spec.table}" past the server\'s limit of '
                f"{self._capacity.table_megabytes:,} MB (--max-table-megabytes). Raise the limit."
            )
        if not self._capacity.memory.claim(self._arrays, size):
            raise past_limit(self._capacity.memory.shortage())

    def _save(self) -> None:
        """Have the next commit store the trainer as it stands, in place of the journal."""
        for name, numbers in self._trainer.state_dict().items():
            self._saved[name].replace(numbers[None])
            self._arrays.flag(f"network {name}")
        self._journal.resize(0)
        self._done = 0


@cache
def _use_one_thread() -> None:
    """The matrices are small, and more threads would only spin, on cores that the games need."""
    threadpool_limits(1, user_api="blas")


@in_place
def _count(
    games: tuple[Floats, Ints], steps: tuple[Ints, Endings], budget: Floats, learned: float
) -> None:
    """Add up the training that these entries earn, and count down their games' held actions.

    The entries between two of one game say how many games are playing, with no need of a clock.
    """
    memories, slots = games
    actions, endings = steps
    for entry in range(len(slots)):
        memory = memories[slots[entry]]
        budget[_ENTRIES] += 1
        known = slots[entry] != NONE and memory[_ENTRY] > 0
        playing = budget[_ENTRIES] - memory[_ENTRY] if known else 1.0
        memory[_ENTRY] = budget[_ENTRIES]
        goes_on = actions[entry] == memory[_HELD] and not endings[entry]
        memory[_HOLD] = max(memory[_HOLD] - 1, 0) if goes_on else 0
        if actions[entry] != NO_ACTION:
            in_bulk = playing <= entry and learned + entry < _FULLY_TRAINED_IN_BULK
            budget[_CREDIT] += 1.0 if in_bulk else min(1.0, _FULLY_TRAINED_GAMES / playing)


@in_place
def _explore(
    seen: tuple[Floats, Bools, Bools],
    games: tuple[Floats, Marks, Ints],
    epsilon: float,
    draws: Draws,
    actions: Ints,
) -> None:
    """Only learning counts a hold down, so choosing again for a resend changes nothing."""
    values, legal, present = seen
    memories, marks, slots = games
    seed, purpose, number = draws
    seed = branch(branch(seed, purpose), number)
    for entry in range(len(values)):
        if not present[entry]:
            continue
        memory, allowed = memories[slots[entry]], legal_at(legal, entry)
        if memory[_HOLD] and allowed[int(memory[_HELD])]:
            actions[entry] = int(memory[_HELD])
            continue
        draw = uniform(seed, entry)
        actions[entry] = choose(values[entry], allowed, epsilon, False, draw)
        if draw < epsilon and slots[entry] != NONE:
            memory[_HELD] = actions[entry]
            memory[_HOLD] = hold_length(uniform(seed, len(values) + entry))
            touch(marks, slots[entry])
