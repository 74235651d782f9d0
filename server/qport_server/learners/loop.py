"""Turns a tabular learner's rule for one step into a compiled loop over many."""

from collections.abc import Callable
from typing import Any, NamedTuple

from qport_api.columns import Bools, Endings, Floats, Ints
from qport_api.endings import RUNNING, TERMINATED
from qport_api.jit import in_place, inlined
from qport_api.snapshots import VISITS
from qport_server.learners.counters import SCHEDULED, TRANSITIONS
from qport_server.learners.episode_rows import OWN
from qport_server.learners.rng import uniform
from qport_server.learners.schedules import DISCOUNT, EPSILON, LEARNING_RATE, scheduled
from qport_server.learners.transitions import NO_ACTION, legal_at
from qport_server.storage.arrays import Marks, touch


class Step(NamedTuple):
    """One transition, already counted in VISITS, with the settings as they stand for it."""

    state: int
    legal: Bools
    action: int
    reward: float
    next_state: int
    next_legal: Bools  # Not to be read after termination.
    terminated: bool
    learning_rate: float
    epsilon: float
    discount: float
    draw: float  # Uniform in [0, 1).
    game: int  # 0 for a transition that belongs to no episode, or if the learner has no memory.
    memory: Floats  # The game's own row, zero when its episode starts.


# Learns from a step, given the cells, their marks and whatever the learner's `prepare` returned.
# It must `touch` every row that it changes, other than the step's own state.
Update = Callable[[Floats, Marks, Step, Any], None]
# Notes in a game's memory that it now stands in a state. It must be `inlined`.
Arrive = Callable[[Floats, int, Floats], None]
# For each entry: its slot in the memory, its state and legal actions, its action and reward, its
# next state and legal actions, and its ending. numba is quicker to read a plain tuple.
Numbered = tuple[Ints, Ints, Bools, Ints, Floats, Ints, Bools, Endings]


@inlined
def _ignore(cells: Floats, state: int, memory: Floats) -> None:
    pass


@inlined
def _clear(memory: Floats) -> None:
    for position in range(len(memory)):
        memory[position] = 0


def in_order(update: Update, arrive: Arrive = _ignore) -> Callable[..., None]:
    """Compile the loop that gives `update` each transition, first to last."""
    inlined(update)

    def loop(
        cells: Floats,
        marks: Marks,
        memories: Floats,
        numbered: Numbered,
        counters: Floats,
        schedules: Floats,
        seed: int,
        prepared: Any,
    ) -> None:
        slots, states, legal, actions, rewards, next_states, next_legal, endings = numbered
        learned = 0
        for entry in range(len(actions)):
            state, action, memory = states[entry], actions[entry], memories[slots[entry], OWN:]
            if action == NO_ACTION:
                _clear(memory)
            else:
                step = Step(
                    state=state,
                    legal=legal_at(legal, entry),
                    action=action,
                    reward=rewards[entry],
                    next_state=next_states[entry],
                    next_legal=legal_at(next_legal, entry),
                    terminated=endings[entry] == TERMINATED,
                    learning_rate=scheduled(
                        schedules, LEARNING_RATE, counters[SCHEDULED] + learned
                    ),
                    epsilon=scheduled(schedules, EPSILON, counters[SCHEDULED] + learned),
                    discount=schedules[DISCOUNT, 0],
                    draw=uniform(seed, int(counters[TRANSITIONS]) + learned),
                    game=slots[entry],
                    memory=memory,
                )
                learned += 1
                cells[state, VISITS, action] += 1
                touch(marks, state)
                update(cells, marks, step, prepared)
            if endings[entry] == RUNNING:
                arrive(cells, next_states[entry], memory)
            else:
                _clear(memory)

    # numba names a cached function by this, and each learner needs its own.
    loop.__qualname__ = update.__module__.rpartition(".")[2]
    return in_place(loop)
