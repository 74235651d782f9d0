"""Gymnasium's exact models of its small games: the true value of a policy, and a baseline.

The baseline needs hundreds of runs of up to a million steps. So it is the server's Q-learning
formula and choice rule in one compiled loop, drawing its steps from the model.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import VectorEnv

from qport_api import policy
from qport_api.columns import Bools, Floats, Ints
from qport_api.jit import compiled, inlined

DISCOUNT = 0.99
_OVER = -1

for shared in (policy.best_value, policy.weight, policy.choose):
    inlined(shared)


class Model(NamedTuple):
    # Each is states x actions x outcomes.
    chances: Floats
    next_states: Ints
    rewards: Floats
    ends: Bools
    starts: Floats
    max_steps: int


def model_of(env: Any, scale: float, max_steps: int) -> Model:
    widest = max(len(outcomes) for row in env.P.values() for outcomes in row.values())
    outcomes = np.zeros((4, len(env.P), len(env.P[0]), widest))
    for state, row in env.P.items():
        for action, listed in row.items():
            outcomes[:, state, action, : len(listed)] = np.transpose(listed)
    chances, next_states, rewards, ends = outcomes
    starts = np.asarray(env.initial_state_distrib, float)
    return Model(chances, next_states.astype(int), scale * rewards, ends > 0, starts, max_steps)


class Games(VectorEnv[Any, Any, Any]):
    """Draws steps from the model as Gymnasium does, but for many games at once and with no mask."""

    def __init__(self, model: Model, games: int) -> None:
        self.num_envs, self._model = games, model
        self.single_action_space = Discrete(model.chances.shape[1])

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._states, self._ages = np.zeros(self.num_envs, int), np.full(self.num_envs, _OVER)
        return self.step(np.zeros(self.num_envs, int))[0], {}

    def step(self, actions: Ints) -> Any:
        draws = self.np_random.random(self.num_envs)
        rewards, ended, cut = _step(self._model, self._states, self._ages, actions, draws)
        return self._states.copy(), rewards, ended, cut, {}


def best_values(model: Model) -> Floats:
    """Value iteration, for the optimal value of each state and action."""
    values: Floats = np.zeros(model.chances.shape[:2])
    for _ in range(2_000):
        future = values.max(axis=1)[model.next_states] * ~model.ends
        values = (model.chances * (model.rewards + DISCOUNT * future)).sum(axis=2)
    return values


def greedy_value(model: Model, values: Floats) -> float:
    """The expected return of the policy that takes any best action, from the start states."""
    best = values == values.max(axis=1, keepdims=True)
    shares = model.chances * (best / best.sum(axis=1, keepdims=True))[:, :, None]
    earned = (shares * model.rewards).sum(axis=(1, 2))
    onward = shares * ~model.ends
    moves = np.nonzero(onward)
    worth = _solve(earned, moves[0], model.next_states[moves], DISCOUNT * onward[moves])
    return float(model.starts @ worth)


def q_learning(
    model: Model, learning_rate: float, epsilon: float, seed: int, checkpoints: Sequence[int]
) -> Iterator[Floats]:
    """Yield the table at each checkpoint."""
    values, place = np.zeros(model.chances.shape[:2]), np.zeros(2, int)
    random = np.random.default_rng(seed)
    for steps in np.diff(checkpoints, prepend=0):
        _learn(model, values, place, learning_rate, epsilon, random.random((steps, 3)))
        yield values


@compiled
def _solve(earned: Floats, sources: Ints, targets: Ints, weights: Floats) -> Floats:
    worth = earned
    for _ in range(1_400):  # Leaves an error of one part in a million.
        better = earned.copy()
        for move in range(len(sources)):
            better[sources[move]] += weights[move] * worth[targets[move]]
        worth = better
    return worth


@inlined
def _pick(chances: Floats, draw: float) -> int:
    for place in range(len(chances)):
        draw -= chances[place]
        if draw < 0:
            return place
    return 0


@compiled
def _step(
    model: Model, states: Ints, ages: Ints, actions: Ints, draws: Floats
) -> tuple[Floats, Bools, Bools]:
    rewards, ended = np.zeros(len(states)), np.zeros(len(states), np.bool_)
    cut = ended.copy()
    for game in range(len(states)):
        state, action = states[game], actions[game]
        if ages[game] == _OVER:
            states[game], ages[game] = _pick(model.starts, draws[game]), 0
        else:
            outcome = state, action, _pick(model.chances[state, action], draws[game])
            states[game], rewards[game] = model.next_states[outcome], model.rewards[outcome]
            ended[game], cut[game] = model.ends[outcome], ages[game] + 1 == model.max_steps
            ages[game] = _OVER if ended[game] or cut[game] else ages[game] + 1
    return rewards, ended, cut


@compiled
def _learn(
    model: Model, values: Floats, place: Ints, learning_rate: float, epsilon: float, draws: Floats
) -> None:
    legal = np.ones(values.shape[1], np.bool_)
    state, age = place[0], place[1]
    for step in range(len(draws)):
        if not age:
            state = _pick(model.starts, draws[step, 0])
        action = policy.choose(values[state], legal, epsilon, False, draws[step, 1])
        outcome = state, action, _pick(model.chances[state, action], draws[step, 2])
        next_state, ended = model.next_states[outcome], model.ends[outcome]
        future = 0.0 if ended else policy.best_value(values[next_state], legal)
        error = model.rewards[outcome] + DISCOUNT * future - values[state, action]
        values[state, action] += learning_rate * error
        state, age = next_state, 0 if ended else (age + 1) % model.max_steps
    place[0], place[1] = state, age
